// churn [steered]: makes and frees every kind of object, passes every kind of message, and gives
// every kind of steering command, over and over. It needs three ranks, and `weft` on its PATH.
//
// Rings, pools and tables fill for a while and then stay as they are, where a leak goes on. So each
// kind is repeated in epochs until one adds nothing to any rank's footprint, and fails if none
// does. With `steered`, the collectives and channels have been changed live, and keep being
// changed.
#include <mpi.h>
#include <spawn.h>
#include <sys/wait.h>
#include <weft.h>

#include "footprint.h"

enum { RANKS = 3, MOST_EPOCHS = 40, LONG_BYTES = 100000, SLACK_A_ROUND = 4 };

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, next, previous;
static char out[RANKS * LONG_BYTES], in[RANKS * LONG_BYTES];

static void nothing(void) {}

static void use_and_free(MPI_Comm comm, int round) {
    double sum = 1;
    if (comm == MPI_COMM_NULL)
        return;
    if (round % 2)
        MPI_Allreduce(&(double){1}, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Comm_free(&comm);
}

static void communicators(int round) {
    MPI_Comm comm, half;
    MPI_Request request;
    MPI_Comm_dup(world, &comm);
    use_and_free(comm, round);
    MPI_Comm_idup(world, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    use_and_free(comm, round);
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    use_and_free(comm, round);
    MPI_Comm_split(world, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, world, rank == 0, round, &comm);
    MPI_Comm_free(&half);
    MPI_Intercomm_merge(comm, rank == 0, &half);
    use_and_free(comm, round);
    use_and_free(half, round);
}

static void topologies(int round) {
    MPI_Comm comm;
    MPI_Cart_create(world, 1, &(int){RANKS}, &(int){1}, 1, &comm);
    MPI_Neighbor_alltoall(out, 8, MPI_BYTE, in, 8, MPI_BYTE, comm);
    use_and_free(comm, round);
    MPI_Dist_graph_create(world, 1, &rank, &(int){1}, &next, &(int){1}, MPI_INFO_NULL, 1, &comm);
    use_and_free(comm, round);
}

static void sessions(int round) {
    char tag[32];
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    snprintf(tag, sizeof tag, "tag %d", round);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    use_and_free(comm, round);
    MPI_Comm_create_group(world, group, round, &comm);
    use_and_free(comm, round);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void local_objects(int round) {
    MPI_Datatype vector, nested;
    MPI_Type_vector(2 + round % 50, 1, 2, MPI_INT, &vector);
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, 999},
                           (MPI_Datatype[]){vector, MPI_INT}, &nested);
    MPI_Type_commit(&nested);
    int key;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    MPI_Type_set_attr(nested, key, out);
    MPI_Type_free_keyval(&key);
    MPI_Type_free(&vector);
    MPI_Type_free(&nested);
    MPI_Type_create_f90_real(6, 30, &vector);

    MPI_Group all, some;
    MPI_Comm_group(world, &all);
    MPI_Group_excl(all, 1, &next, &some);
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");
    MPI_Info_f2c(MPI_Info_c2f(info));
    MPI_Info_free(&info);
    MPI_Op op;
    MPI_Op_create((MPI_User_function *)nothing, 1, &op);
    MPI_Op_free(&op);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler((MPI_Comm_errhandler_function *)nothing, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Send(out, 1, MPI_BYTE, 5 + round, 0, MPI_COMM_SELF) != MPI_SUCCESS);
    int error_class;
    MPI_Add_error_class(&error_class);
    MPI_Remove_error_class(error_class);
}

static void access_and_free(MPI_Win window, MPI_Aint displacement) {
    MPI_Datatype strided;
    MPI_Type_vector(4, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    MPI_Accumulate(out, 4, MPI_INT, next, displacement, 1, strided, MPI_SUM, window);
    MPI_Win_unlock(next, window);
    MPI_Win_fence(0, window);
    MPI_Get(out + 64, 8, MPI_BYTE, next, displacement, 8, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Type_free(&strided);
    MPI_Win_free(&window);
}

static void windows(int round) {
    MPI_Win window;
    void *memory;
    MPI_Aint bytes = 64 << round % 16, own, theirs;
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, world, &memory, &window);
    access_and_free(window, 0);
    MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, world, &memory, &window);
    access_and_free(window, 0);
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
    MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, world, &window);
    access_and_free(window, 0);
    MPI_Free_mem(memory);
    MPI_Win_create_dynamic(MPI_INFO_NULL, world, &window);
    MPI_Win_attach(window, in, 64);
    MPI_Get_address(in, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, world,
                 MPI_STATUS_IGNORE);
    access_and_free(window, theirs);
}

static void files(int round) {
    MPI_File file;
    MPI_Request request;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_open(world, "churned", mode, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, round % 2 ? "native" : "external32",
                      MPI_INFO_NULL);
    MPI_File_write_at_all(file, (MPI_Offset)rank * 8, out, 8, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iwrite_shared(file, out, 1, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

// Each round has a tag of its own, and its messages come before their receives.
static void messages(int round) {
    static char buffer[4 * LONG_BYTES];
    int bytes = round % 3 == 0 ? 0 : round % 3 == 1 ? 2000 : LONG_BYTES;
    MPI_Request requests[3];
    MPI_Message message;
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Isend(out, bytes, MPI_BYTE, next, round, world, &requests[0]);
    MPI_Request_free(&requests[0]);
    MPI_Issend(out, bytes, MPI_BYTE, next, round, world, &requests[1]);
    MPI_Ibsend(out, bytes, MPI_BYTE, next, round, world, &requests[2]);
    MPI_Mprobe(previous, round, world, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    MPI_Recv(in, bytes, MPI_BYTE, MPI_ANY_SOURCE, round, world, MPI_STATUS_IGNORE);
    MPI_Recv(in, bytes, MPI_BYTE, previous, MPI_ANY_TAG, world, MPI_STATUS_IGNORE);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Buffer_detach(&(void *){0}, &(int){0});
}

static void cancelled(int round) {
    MPI_Request requests[2];
    MPI_Irecv(in, 1, MPI_BYTE, previous, 2 * round, world, &requests[0]);
    MPI_Issend(out, round % 2 * LONG_BYTES, MPI_BYTE, next, 2 * round + 1, world, &requests[1]);
    MPI_Cancel(&requests[0]);
    MPI_Cancel(&requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static int fill_status(void *state, MPI_Status *status) {
    (void)state;
    return MPI_Status_set_cancelled(status, 0);
}

static int forget(void *state) {
    (void)state;
    return MPI_SUCCESS;
}

static void lasting_requests(int round) {
    MPI_Request requests[6];
    MPI_Send_init(out, 8, MPI_BYTE, next, round, world, &requests[0]);
    MPI_Recv_init(in, 8, MPI_BYTE, previous, round, world, &requests[1]);
    MPI_Psend_init(out, 2, 8, MPI_BYTE, next, round, world, MPI_INFO_NULL, &requests[2]);
    MPI_Precv_init(in + 64, 2, 8, MPI_BYTE, previous, round, world, MPI_INFO_NULL, &requests[3]);
    MPI_Allreduce_init(out, in + 128, 2, MPI_INT, MPI_MAX, world, MPI_INFO_NULL, &requests[4]);
    MPI_Grequest_start(fill_status, forget, (void *)nothing, NULL, &requests[5]);
    MPI_Startall(5, requests);
    MPI_Pready_range(0, 1, requests[2]);
    MPI_Grequest_complete(requests[5]);
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 5; i++)
        MPI_Request_free(&requests[i]);
}

static void collectives(int round) {
    int count = round % 8 ? 4 : LONG_BYTES / 8, root = round % RANKS;
    int counts[] = {count, count, count}, starts[] = {0, count, 2 * count};
    MPI_Request request;
    MPI_Bcast(in, count, MPI_INT, root, world);
    MPI_Reduce(out, in, count, MPI_INT, MPI_MAX, root, world);
    MPI_Gather(out, count, MPI_INT, in, count, MPI_INT, root, world);
    MPI_Scatter(out, count, MPI_INT, in, count, MPI_INT, root, world);
    MPI_Scan(out, in, count, MPI_INT, MPI_MAX, world);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_MAX, world);
    MPI_Alltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, world);
    MPI_Iallgather(out, count, MPI_INT, in, count, MPI_INT, world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Ibarrier(world, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void ports(int round) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other;
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, world);
    if (rank == 0)
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    if (rank == 1 + round % 2)
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
    if (rank == 0 || rank == 1 + round % 2)
        MPI_Comm_disconnect(&other);
    if (rank == 0)
        MPI_Close_port(port);
}

static const char *program;

static void spawned_jobs(int round) {
    MPI_Comm children;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, world, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Send(&round, 1, MPI_INT, 0, 0, children);
    MPI_Comm_disconnect(&children);
}

static void be_spawned(MPI_Comm parent) {
    for (int source = 0; source < RANKS; source++)
        MPI_Recv(in, 1, MPI_INT, source, 0, parent, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&parent);
}

// Every round's rules have a text of their own.
static const char *fresh_rules(int round) {
    static char rules[200];
    snprintf(rules, sizeof rules,
             "transport = %s; protocol = rendezvous when bytes > %d; "
             "allreduce = %s",
             round % 2 ? "tcp" : "shm", 20000 + round, round % 2 ? "ring" : "recursive-doubling");
    return rules;
}

static void steering_calls(int round) {
    char phase[32];
    MPI_Comm comm;
    snprintf(phase, sizeof phase, "phase%d", round);
    CHECK(!weft_set_phase(phase));
    CHECK(!weft_set(fresh_rules(round)));
    MPI_Comm_dup(world, &comm);
    CHECK(!weft_comm_set(comm, fresh_rules(round + 1)));
    use_and_free(comm, round);
}

// Rank 0 runs the command, while all keep making calls.
static void command(char *const *words) {
    pid_t child = 0;
    if (rank == 0) {
        posix_spawn_file_actions_t quiet;
        posix_spawn_file_actions_init(&quiet);
        posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
        CHECK(!posix_spawnp(&child, "weft", &quiet, NULL, words, environ));
        posix_spawn_file_actions_destroy(&quiet);
    }
    for (int ended = 0, status = 0; !ended;) {
        usleep(500);
        ended = child && waitpid(child, &status, WNOHANG) == child;
        CHECK_EQ(status, 0);
        MPI_Allreduce(MPI_IN_PLACE, &ended, 1, MPI_INT, MPI_MAX, world);
    }
}

static void set_from_outside(int round) {
    command((char *[]){"weft", "set", getenv("WEFT_JOB"), (char *)fresh_rules(round), NULL});
}

static void steering_commands(int round) {
    set_from_outside(round);
    command((char *[]){"weft", "status", getenv("WEFT_JOB"), NULL});
}

typedef struct {
    const char *name;
    void (*churn)(int round);
    int rounds; // in an epoch
    bool steers;
} kind;

#define KIND(function, ...)                                                                        \
    { #function, function, __VA_ARGS__ }
static const kind kinds[] = {
    KIND(communicators, 96),
    KIND(topologies, 96),
    KIND(sessions, 96),
    KIND(local_objects, 2000),
    KIND(windows, 48),
    KIND(files, 48),
    KIND(messages, 600),
    KIND(cancelled, 600),
    KIND(lasting_requests, 300),
    KIND(collectives, 96),
    KIND(ports, 16),
    KIND(spawned_jobs, 4),
    KIND(steering_calls, 48, true),
    KIND(steering_commands, 8, true),
};

static bool has_grown(footprint before, footprint after, int rounds) {
    return after.heap > before.heap + (long)rounds * SLACK_A_ROUND ||
           after.resident > before.resident || after.page_tables > before.page_tables ||
           after.shared_file > before.shared_file || after.descriptors > before.descriptors ||
           after.mappings > before.mappings;
}

// Messages let every rank finish what the others began, without a collective that might be steered.
static footprint measure_at_rest(void) {
    for (int lap = 0; lap < 2 * RANKS; lap++)
        MPI_Sendrecv(NULL, 0, MPI_BYTE, next, 0, NULL, 0, MPI_BYTE, previous, 0, world,
                     MPI_STATUS_IGNORE);
    footprint now = measure_footprint();
    MPI_Barrier(world);
    return now;
}

static bool levels_off(const kind *each) {
    footprint first = measure_at_rest(), before = first;
    for (int epoch = 0; epoch < MOST_EPOCHS; epoch++) {
        for (int round = 0; round < each->rounds; round++)
            each->churn(epoch * each->rounds + round);
        footprint after = measure_at_rest();
        int grown = has_grown(before, after, each->rounds);
        MPI_Allreduce(MPI_IN_PLACE, &grown, 1, MPI_INT, MPI_MAX, world);
        if (!grown)
            return true;
        before = after;
    }
    printf("%d rounds of %s at rank %d added: heap %ld, resident %ld, page tables %ld, shared file "
           "%ld, descriptors %ld, mappings %ld\n",
           MOST_EPOCHS * each->rounds, each->name, rank, before.heap - first.heap,
           before.resident - first.resident, before.page_tables - first.page_tables,
           before.shared_file - first.shared_file, before.descriptors - first.descriptors,
           before.mappings - first.mappings);
    return false;
}

// A ring commits its pages as it goes round, which at a few bytes a round would pass for a leak.
static void fill_rings(void) {
    for (int sender = 0; sender < RANKS; sender++) {
        for (int i = 0; i < 2000; i++) {
            int bytes = i < 1000 ? 500 : 8000;
            for (int other = 0; rank == sender && other < RANKS; other++)
                if (other != rank)
                    MPI_Send(out, bytes, MPI_BYTE, other, 0, world);
            if (rank != sender)
                MPI_Recv(in, bytes, MPI_BYTE, sender, 0, world, MPI_STATUS_IGNORE);
        }
    }
}

int main(int count, char **words) {
    bool steered = count > 1, flat = true;
    MPI_Comm parent;
    program = words[0];
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        be_spawned(parent);
        return MPI_Finalize();
    }
    MPI_Comm_rank(world, &rank);
    next = (rank + 1) % RANKS;
    previous = (rank + RANKS - 1) % RANKS;
    for (int i = 0; i < (int)(sizeof kinds / sizeof *kinds); i++) {
        if (steered)
            set_from_outside(i);
        fill_rings();
        if (steered || !kinds[i].steers)
            flat &= levels_off(&kinds[i]);
    }
    MPI_Finalize();
    return !flat;
}
