// ranks: 1 2 3
// env: WEFT_PROTOCOL=eager
// env: WEFT_PROTOCOL=rendezvous
// env: WEFT_PROTOCOL=single-copy
// Every mode of sending, at sizes round each threshold, into posted and unexpected receives. Each
// rank sends to the next in a ring, which in a world of one is itself.
#include <mpi.h>
#include <string.h>

#include "payload.h"

typedef int starter(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, ranks, next, previous;

static void check_status(const MPI_Status *status, int source, int tag, int bytes) {
    int count, cancelled;
    MPI_Get_count(status, MPI_BYTE, &count);
    MPI_Test_cancelled(status, &cancelled);
    CHECK_EQ(status->MPI_SOURCE, source);
    CHECK_EQ(status->MPI_TAG, tag);
    CHECK_EQ(count, bytes);
    CHECK(!cancelled);
}

static void one_message(starter *start, int bytes, int posted_first) {
    unsigned char *out = make_payload(rank, bytes), *in = malloc(bytes + 1);
    in[bytes] = 0xee;
    MPI_Request send, receive;
    MPI_Status status;
    if (posted_first) {
        MPI_Irecv(in, bytes + 1, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &receive);
        MPI_Barrier(world);
    }
    start(out, bytes, MPI_BYTE, next, 7, world, &send);
    if (!posted_first) {
        MPI_Probe(previous, MPI_ANY_TAG, world, &status);
        check_status(&status, previous, 7, bytes);
        MPI_Irecv(in, bytes + 1, MPI_BYTE, previous, 7, world, &receive);
    }
    MPI_Wait(&receive, &status);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    check_status(&status, previous, 7, bytes);
    CHECK(is_payload(in, previous, bytes) && in[bytes] == 0xee);
    CHECK(send == MPI_REQUEST_NULL && receive == MPI_REQUEST_NULL);
    free(out);
    free(in);
}

static void modes_and_sizes(void) {
    static const int sizes[] = {0,  1,    3,    4,     7,     8,     16,    17,     32,     33,
                                64, 4097, 8192, 16384, 16385, 32768, 65537, 300001, 1 << 20};
    void *address;
    int size;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        one_message(MPI_Irsend, sizes[i], 1);
        for (int posted_first = 0; posted_first < 2; posted_first++) {
            one_message(MPI_Isend, sizes[i], posted_first);
            one_message(MPI_Issend, sizes[i], posted_first);
            one_message(MPI_Ibsend, sizes[i], posted_first);
        }
    }
    MPI_Buffer_detach(&address, &size);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
}

static void strided(int count, int out_stride, int in_stride) {
    MPI_Datatype out_type, in_type;
    MPI_Type_vector(count, 1, out_stride, MPI_INT, &out_type);
    MPI_Type_vector(count, 1, in_stride, MPI_INT, &in_type);
    MPI_Type_commit(&out_type);
    MPI_Type_commit(&in_type);
    int *out = calloc(count, out_stride * sizeof *out), *in = calloc(count, in_stride * sizeof *in);
    for (int i = 0; i < count; i++)
        out[i * out_stride] = i + rank + 1;
    MPI_Request request;
    MPI_Isendrecv(out, 1, out_type, next, 0, in, 1, in_type, previous, 0, world, &request);
    MPI_Type_free(&out_type); // the request keeps them alive
    MPI_Type_free(&in_type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count * in_stride; i++)
        CHECK_EQ(in[i], i % in_stride ? 0 : i / in_stride + previous + 1);
    free(out);
    free(in);
}

static void synchronous_waits_for_its_match(void) {
    MPI_Request send;
    int value = 1, got, done;
    MPI_Issend(&value, 1, MPI_INT, next, 0, world, &send);
    MPI_Probe(previous, 0, world, MPI_STATUS_IGNORE);
    MPI_Barrier(world);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(world);
    MPI_Recv(&got, 1, MPI_INT, previous, 0, world, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void replace(int bytes) {
    unsigned char *buffer = make_payload(rank, bytes);
    MPI_Status status;
    MPI_Sendrecv_replace(buffer, bytes, MPI_BYTE, next, 1, previous, 1, world, &status);
    check_status(&status, previous, 1, bytes);
    CHECK(is_payload(buffer, previous, bytes));
    free(buffer);
}

static void null_process(void) {
    MPI_Status status;
    MPI_Message message;
    int value = 5;
    MPI_Sendrecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, &value, 1, MPI_INT, MPI_PROC_NULL, 0, world,
                 &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Mprobe(MPI_PROC_NULL, 3, world, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
    check_status(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK(message == MPI_MESSAGE_NULL && value == 5);
}

static void empty_messages_need_no_type(void) {
    MPI_Datatype none = MPI_DATATYPE_NULL;
    MPI_Status status;
    MPI_Request request;
    MPI_Message message;
    int value = -1;
    // The two ends of a halo exchange that does not wrap round.
    MPI_Sendrecv(&rank, next != 0, next ? MPI_INT : none, next ? next : MPI_PROC_NULL, 0, &value,
                 rank != 0, rank ? MPI_INT : none, rank ? previous : MPI_PROC_NULL, 0, world,
                 &status);
    CHECK_EQ(value, rank - 1);
    MPI_Sendrecv_replace(NULL, 0, none, next, 1, previous, 1, world, &status);
    check_status(&status, previous, 1, 0);
    MPI_Isend(NULL, 0, none, next, 2, world, &request);
    MPI_Mprobe(previous, 2, world, &message, &status);
    MPI_Mrecv(NULL, 0, none, &message, &status);
    check_status(&status, previous, 2, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void matched_probe_hides_its_message(int bytes) {
    unsigned char *first = make_payload(1, bytes), *second = make_payload(2, bytes);
    unsigned char *in = malloc(bytes);
    MPI_Request sends[2];
    MPI_Message message;
    MPI_Status status;
    MPI_Isend(first, bytes, MPI_BYTE, next, 4, world, &sends[0]);
    MPI_Isend(second, bytes, MPI_BYTE, next, 4, world, &sends[1]);
    for (int found = 0; !found;)
        MPI_Improbe(MPI_ANY_SOURCE, 4, world, &found, &message, &status);
    check_status(&status, previous, 4, bytes);
    MPI_Recv(in, bytes, MPI_BYTE, previous, 4, world, MPI_STATUS_IGNORE);
    CHECK(is_payload(in, 2, bytes));
    MPI_Mrecv(in, bytes, MPI_BYTE, &message, &status);
    CHECK(is_payload(in, 1, bytes));
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    free(first);
    free(second);
    free(in);
}

static void buffered_sends_return_at_once(void) {
    // Too large to go eagerly, which would free their room at once.
    enum { BYTES = 4200000, ROOM = 2 * (BYTES + MPI_BSEND_OVERHEAD) };
    char *room = malloc(ROOM), *detached;
    unsigned char *data = make_payload(rank, BYTES);
    MPI_Comm comm;
    MPI_Comm_dup(world, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_attach_buffer(comm, room, ROOM);
    int class, size;
    for (int i = 0; i < 3; i++) {
        MPI_Error_class(MPI_Bsend(data, BYTES, MPI_BYTE, next, 0, comm), &class);
        CHECK_EQ(class, i < 2 ? MPI_SUCCESS : MPI_ERR_BUFFER);
    }
    MPI_Request flush;
    MPI_Comm_iflush_buffer(comm, &flush);
    MPI_Barrier(comm);
    for (int i = 0; i < 2; i++) {
        memset(data, 0, BYTES);
        MPI_Recv(data, BYTES, MPI_BYTE, previous, 0, comm, MPI_STATUS_IGNORE);
        CHECK(is_payload(data, previous, BYTES));
    }
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer(comm, &detached, &size);
    CHECK(detached == room && size == ROOM);

    // A send outlasts the handle of the communicator whose buffer it is in.
    MPI_Comm twin;
    MPI_Comm_dup(comm, &twin);
    MPI_Comm_attach_buffer(twin, room, ROOM);
    MPI_Request receive;
    unsigned char *in = malloc(BYTES);
    MPI_Irecv(in, BYTES, MPI_BYTE, previous, 0, twin, &receive);
    MPI_Bsend(data, BYTES, MPI_BYTE, next, 0, twin);
    MPI_Comm_iflush_buffer(twin, &flush);
    MPI_Comm_free(&twin);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    CHECK(is_payload(in, (previous + ranks - 1) % ranks, BYTES));
    MPI_Comm_free(&comm);
    free(in);
    free(room);
    free(data);
}

// Receives pick at random among the oldest messages of each tag, with every mix of wildcards.
static void order_under_wildcards(void) {
    enum { MESSAGES = 2000, TAGS = 50 };
    static int tags[MESSAGES], numbers[MESSAGES], taken[MESSAGES];
    static MPI_Request sends[MESSAGES];
    uint64_t seed = 1;
    for (int i = 0; i < MESSAGES; i++) {
        numbers[i] = i;
        tags[i] = (int)random_below(&seed, TAGS);
        MPI_Isend(&numbers[i], 1, MPI_INT, next, tags[i], world, &sends[i]);
    }
    for (int received = 0; received < MESSAGES; received++) {
        int pick = (int)random_below(&seed, MESSAGES), expected = 0, got;
        while (taken[pick])
            pick = (pick + 1) % MESSAGES;
        int tag = random_below(&seed, 4) ? tags[pick] : MPI_ANY_TAG;
        while (taken[expected] || (tag != MPI_ANY_TAG && tags[expected] != tag))
            expected++;
        MPI_Recv(&got, 1, MPI_INT, random_below(&seed, 2) ? previous : MPI_ANY_SOURCE, tag, world,
                 MPI_STATUS_IGNORE);
        CHECK_EQ(got, expected);
        taken[got] = 1;
    }
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    modes_and_sizes();
    for (int count = 3; count < 200000; count *= 30) {
        strided(count, 2, 1);
        strided(count, 1, 3);
        strided(count, 2, 3);
        replace(count * 4);
        matched_probe_hides_its_message(count * 4);
    }
    synchronous_waits_for_its_match();
    null_process();
    empty_messages_need_no_type();
    buffered_sends_return_at_once();
    order_under_wildcards();
    MPI_Finalize();
    return 0;
}
