// ranks: 1 2
// env: WEFT_TRANSPORT=tcp
// Threads use the other chapters at once, each on a communicator of its own, and fill the
// partitions of one send together.
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 3, ROUNDS = 8, COUNT = 20000 };

typedef struct {
    int index;
    MPI_Comm comm;
    int out[COUNT], in[COUNT];
} lane;

static int rank, ranks, parts[THREADS];
static MPI_Request partitioned;

static void fill(lane *own, int round) {
    for (int i = 0; i < COUNT; i++)
        own->out[i] = own->index + round + i;
    memset(own->in, 0, sizeof own->in);
}

static void use_collectives(lane *own, MPI_Comm comm) {
    MPI_Allreduce(own->out, own->in, COUNT, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(own->in[COUNT - 1], ranks * own->out[COUNT - 1]);
    MPI_Request request;
    MPI_Iallreduce(own->out, own->in, COUNT, MPI_INT, MPI_MAX, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(!memcmp(own->in, own->out, sizeof own->in));
}

static void use_types_and_probes(lane *own, MPI_Comm comm) {
    MPI_Datatype every_other;
    MPI_Request request;
    MPI_Message message;
    MPI_Type_vector(COUNT / 2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Isend(own->out, 1, every_other, (rank + 1) % ranks, 0, comm, &request);
    MPI_Type_free(&every_other);
    MPI_Mprobe(MPI_ANY_SOURCE, 0, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(own->in, COUNT / 2, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(own->in[COUNT / 2 - 1], own->out[COUNT - 2]);
}

static void use_attributes_and_errors(lane *own, MPI_Comm comm) {
    int key, found, length;
    void *value;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, own);
    MPI_Comm_get_attr(MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_WORLD)), key, &value, &found);
    CHECK(found && value == own);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);
    char text[MPI_MAX_ERROR_STRING], wanted[16];
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Error_string(MPI_Send(NULL, 0, MPI_INT, 770 + own->index, 0, comm), text, &length);
    snprintf(wanted, sizeof wanted, "%d", 770 + own->index);
    CHECK(strstr(text, wanted));
}

static void use_file(lane *own, MPI_Comm comm) {
    char name[] = "/tmp/weft-test-XXXXXX";
    CHECK(rank || !close(mkstemp(name)));
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, comm);
    MPI_File file;
    CHECK(
        !MPI_File_open(comm, name, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_write_ordered(file, own->out, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(!MPI_File_read_at_all(file, rank * sizeof own->in, own->in, COUNT, MPI_INT,
                                MPI_STATUS_IGNORE));
    CHECK(!MPI_File_close(&file));
    CHECK(!memcmp(own->in, own->out, sizeof own->in));
}

static void *work(void *argument) {
    static void (*const uses[])(lane *, MPI_Comm) = {use_collectives, use_types_and_probes,
                                                     use_file, use_attributes_and_errors};
    lane *own = argument;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm;
        MPI_Comm_split(own->comm, 0, rank, &comm);
        for (size_t i = 0; i < sizeof uses / sizeof *uses; i++) {
            fill(own, round);
            uses[i](own, comm);
        }
        MPI_Comm_free(&comm);
    }
    parts[own->index] = own->index + 1;
    MPI_Pready(own->index, partitioned);
    return NULL;
}

int main(void) {
    static lane lanes[THREADS];
    int provided, arrived[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Request receive;
    MPI_Psend_init(parts, THREADS, 1, MPI_INT, (rank + 1) % ranks, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &partitioned);
    MPI_Precv_init(arrived, THREADS, 1, MPI_INT, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &receive);
    MPI_Start(&partitioned);
    MPI_Start(&receive);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        lanes[i].index = i;
        MPI_Comm_dup(MPI_COMM_WORLD, &lanes[i].comm);
        CHECK(!pthread_create(&threads[i], NULL, work, &lanes[i]));
    }
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        CHECK_EQ(arrived[i], i + 1);
        MPI_Comm_free(&lanes[i].comm);
    }
    MPI_Wait(&partitioned, MPI_STATUS_IGNORE);
    MPI_Request_free(&partitioned);
    MPI_Request_free(&receive);
    return MPI_Finalize();
}
