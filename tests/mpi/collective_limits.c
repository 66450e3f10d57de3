// ranks: 2
// local: it uses up the segments in shared memory
// Counts and displacements past 2^31, more communicators than may have shared memory, and counts
// that differ between ranks.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collective.h"

enum { WINDOW = 2 << 20, WINDOWS = 1024, TAIL = 4096, COMMUNICATORS = 140 };
static const MPI_Count LARGE = (MPI_Count)WINDOW * WINDOWS + TAIL;

static int rank;
static weft_comm *comm;
static MPI_Comm pair;

static void use(weft_collective kind, const char *name) {
    if (rank == 0)
        CHECK(!weft_request_wait(
            propose(comm, kind, weft_module_named(&weft_collective_slots[kind], name))));
    MPI_Barrier(pair);
}

// All but the tail is the same memory, mapped again and again.
static unsigned char *large_buffer(void) {
    unsigned char *base = mmap(NULL, LARGE, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int file = memfd_create("window", 0);
    CHECK(base != MAP_FAILED && !ftruncate(file, WINDOW));
    for (size_t i = 0; i < WINDOWS; i++)
        CHECK(mmap(base + i * WINDOW, WINDOW, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
    close(file);
    return base;
}

static void mark(unsigned char *memory, int value) {
    memory[0] = memory[LARGE - 1] = (unsigned char)value;
}

static void check_marks(unsigned char *memory, int value) {
    CHECK_EQ(memory[0], value);
    CHECK_EQ(memory[LARGE - 1], value);
    mark(memory, 0);
}

static void large_counts(void) {
    unsigned char *out = large_buffer(), *in = large_buffer();
    mark(out, 1 << rank);
    for (int direct = 0; direct < 2; direct++) {
        use(WEFT_BCAST, direct ? "direct" : "scatter-ring");
        MPI_Bcast_c(rank ? out : in, LARGE, MPI_BYTE, 1, pair);
        if (!rank)
            check_marks(in, 2);
    }
    MPI_Allreduce_c(out, in, LARGE, MPI_BYTE, MPI_BOR, pair);
    check_marks(in, 3);

    MPI_Count counts[] = {1, 1};
    MPI_Aint places[] = {0, LARGE - 1};
    MPI_Request request;
    MPI_Ialltoallv_c(out, counts, places, MPI_BYTE, in, counts, places, MPI_BYTE, pair, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in[0] == 1 && in[LARGE - 1] == 2);
    munmap(out, LARGE);
    munmap(in, LARGE);
}

static bool sums_directly(MPI_Comm copy, const weft_comm *engine) {
    double sum = rank + 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, copy);
    CHECK(sum == 3);
    return !strcmp(weft_collective_latest(engine, WEFT_ALLREDUCE)->name, "direct");
}

// Rank 1 frees nothing until later, so the two differ on whether there is room.
static void many_communicators(void) {
    MPI_Comm copies[COMMUNICATORS], last;
    for (int i = 0; i < COMMUNICATORS; i++) {
        MPI_Comm_dup(pair, &copies[i]);
        bool direct = sums_directly(copies[i], newest_comm());
        CHECK(i < 120 ? direct : i < 128 || !direct);
        if (rank == 0)
            MPI_Comm_free(&copies[i]);
    }
    for (int i = 0; rank == 1 && i < COMMUNICATORS; i++)
        MPI_Comm_free(&copies[i]);
    MPI_Barrier(pair); // both have room again
    MPI_Comm_dup(pair, &last);
    CHECK(sums_directly(last, newest_comm()));
    MPI_Comm_free(&last);
}

static int class_of(int error) {
    MPI_Error_class(error, &error);
    return error;
}

// Rank 1 has less room than rank 0 sends. It hears so, writes nothing beyond, and can go on.
static void unequal_counts(const char *module, weft_collective kind, int count) {
    use(kind, module);
    static int out[2 * 40000], in[2 * 40000];
    int own = rank ? count / 2 : count,
        end = kind == WEFT_BCAST || kind == WEFT_ALLREDUCE ? own : 2 * own;
    in[end] = -1;
    int error = kind == WEFT_BCAST       ? MPI_Bcast(rank ? in : out, own, MPI_INT, 0, pair)
                : kind == WEFT_ALLREDUCE ? MPI_Allreduce(out, in, own, MPI_INT, MPI_SUM, pair)
                : kind == WEFT_ALLGATHER ? MPI_Allgather(out, own, MPI_INT, in, own, MPI_INT, pair)
                                         : MPI_Alltoall(out, own, MPI_INT, in, own, MPI_INT, pair);
    CHECK(!rank || class_of(error) == MPI_ERR_TRUNCATE);
    CHECK_EQ(in[end], -1);
    static uint64_t seed;
    circle c = circle_of(pair);
    try_once(&c, kind, BLOCKING, 700, &seed);
}

int main(void) {
    start_collectives();
    MPI_Comm_dup(MPI_COMM_WORLD, &pair);
    comm = newest_comm();
    MPI_Comm_rank(pair, &rank);
    many_communicators();
    large_counts();
    MPI_Comm_set_errhandler(pair, MPI_ERRORS_RETURN);
    for (int count = 2; count <= 20000; count *= 100) {
        unequal_counts("direct", WEFT_BCAST, count);
        unequal_counts("binomial", WEFT_BCAST, count);
        unequal_counts("direct", WEFT_ALLGATHER, count);
        unequal_counts("ring", WEFT_ALLGATHER, count);
        unequal_counts("recursive-doubling", WEFT_ALLREDUCE, count);
        unequal_counts("direct", WEFT_ALLREDUCE, WEFT_MIN(count, 200));
        unequal_counts("nested", WEFT_BCAST, count);
        unequal_counts("nested", WEFT_ALLGATHER, WEFT_MIN(count, 200));
        unequal_counts("nested", WEFT_ALLREDUCE, WEFT_MIN(count, 200));
        unequal_counts("direct-pairwise", WEFT_ALLTOALL, count);
        unequal_counts("direct", WEFT_ALLTOALL, count);
        unequal_counts("direct-scatter", WEFT_ALLREDUCE, count);
    }
    MPI_Comm_free(&pair);
    stop_collectives();
}
