// allocations CASE: what memory from MPI costs when it is taken and freed over and over.
#include <mpi.h>
#include <string.h>
#include <sys/resource.h>

#include "footprint.h"

enum { MIB = 1 << 20, PAGE = 4096, MESSAGE = 100000 };

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank;

static char *allocate(size_t bytes) {
    char *memory;
    MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
    return memory;
}

// Sends a little from every 2 MiB, each of which takes a page table at the receiver.
static void exchange_from(char *memory, size_t bytes) {
    static char in[MESSAGE];
    for (size_t at = 0; at + MESSAGE <= bytes; at += 2 * MIB) {
        memory[at] = (char)(at / MIB + rank);
        MPI_Sendrecv(memory + at, MESSAGE, MPI_BYTE, !rank, 0, in, MESSAGE, MPI_BYTE, !rank, 0,
                     world, MPI_STATUS_IGNORE);
        CHECK_EQ(in[0], (char)(at / MIB + !rank));
    }
}

static bool is_shared(void *memory, size_t bytes) {
    MPI_Win window;
    MPI_Aint seen;
    MPI_Win_create(memory, (MPI_Aint)bytes, 1, MPI_INFO_NULL, world, &window);
    MPI_Win_shared_query(window, !rank, &seen, &(int){0}, &(void *){0});
    MPI_Win_free(&window);
    return seen > 0;
}

// Run under a limit on file size of 256 MiB, which each loop passes several times over.
static void limited(void) {
    for (int round = 0; round < 40; round++) {
        char *memory = allocate((size_t)(10 + round % 7) * MIB);
        exchange_from(memory, 10 * MIB);
        CHECK(is_shared(memory, MIB));
        MPI_Free_mem(memory);
        MPI_Win window;
        MPI_Win_allocate_shared(20 * MIB, 1, MPI_INFO_NULL, world, &memory, &window);
        CHECK_EQ(memory[round], 0);
        memory[round + 1] = 1;
        MPI_Win_free(&window);
    }
    for (int round = 0; round < 300; round++) {
        MPI_Comm comm;
        double sum = 1;
        MPI_Comm_dup(world, &comm);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
        CHECK_EQ(sum, 2);
        MPI_Comm_free(&comm);
    }
    // On other MPIs the limit does not touch MPI_Alloc_mem at all.
    char *large = allocate(300 * MIB);
    exchange_from(large, 8 * MIB);
    MPI_Free_mem(large);
}

static long faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

// Work arrays of changing sizes fault about once, not once a round.
static void reused(void) {
    static const size_t sizes[] = {16 * MIB, 9 * MIB, 300000, 5000};
    uint64_t seed = 3;
    long before = faults();
    for (int round = 0; round < 30; round++) {
        char *blocks[4];
        for (int i = 0; i < 4; i++) {
            size_t bytes = sizes[i] - (round ? random_below(&seed, sizes[i] / 4) : 0);
            blocks[i] = allocate(bytes);
            for (size_t at = 0; at < bytes; at += PAGE)
                blocks[i][at] = 1;
        }
        for (int i = 0; i < 4; i++)
            MPI_Free_mem(blocks[i]);
    }
    CHECK(faults() - before < 2 * 26 * MIB / PAGE);
}

// What was once live is given back, but for the spares: large blocks, small ones, and page tables.
static void returned(void) {
    enum { COUNT = 3000, SMALL = 40000 };
    static char *blocks[COUNT];
    footprint before = measure_footprint();
    for (int i = 0; i < COUNT; i++)
        blocks[i] = memset(allocate(SMALL), 1, SMALL);
    for (int i = 0; i < COUNT; i++)
        MPI_Free_mem(blocks[i]);
    char *large = allocate(1024 * MIB);
    exchange_from(large, 1024 * MIB);
    MPI_Free_mem(large);
    MPI_Barrier(world);
    char *last = allocate(2 * MIB);
    exchange_from(last, 2 * MIB);
    MPI_Free_mem(last);
    footprint after = measure_footprint();
    CHECK(after.resident - before.resident < 70 * MIB);
    CHECK(after.shared_file - before.shared_file < 2 * 70 * MIB);
    CHECK(after.page_tables - before.page_tables < MIB / 2);
}

// More than the 65,530 mappings that a process may have by default.
static void many(void) {
    enum { COUNT = 70000 };
    static char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = allocate(MESSAGE);
    CHECK(measure_footprint().mappings < COUNT / 4);
    for (int i = 0; i < COUNT; i++)
        MPI_Free_mem(blocks[i]);
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"limited", limited}, {"reused", reused}, {"returned", returned}, {"many", many}};
    MPI_Init(&count, &words);
    MPI_Comm_rank(world, &rank);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (!strcmp(words[1], cases[i].name)) {
            cases[i].run();
            return MPI_Finalize();
        }
    }
    return 2;
}
