// moved [HOST [MEBIBYTES]]
//
// Moves the last rank to HOST, if one is named, and then times a few operations between two ranks.
// With a size, the rank first fills that much memory, and nothing is timed but the move.
#include <libgen.h>
#include <sched.h>
#include <unistd.h>
#include <weft.h>

#include "measure.h"

enum { BCAST_BYTES = 1 << 16 };

static char buffer[BCAST_BYTES];
static MPI_Win window;

static void latency(int bytes) {
    if (rank == 0)
        MPI_Send(buffer, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(buffer, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(buffer, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

static void allreduce(int count) {
    double term = 1, sum;
    MPI_Allreduce(&term, &sum, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void bcast(int bytes) {
    MPI_Bcast(buffer, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void put(int bytes) {
    if (rank == 0) {
        MPI_Put(buffer, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
        MPI_Win_flush(1, window);
    }
}

// The hosts of the testbed share their cores, so no launcher knows which ones are taken.
static void take_core(void) {
    cpu_set_t allowed, own;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int core = 0;
    for (int skipped = 0; !CPU_ISSET(core, &allowed) || skipped++ < rank % CPU_COUNT(&allowed);)
        core++;
    CPU_ZERO(&own);
    CPU_SET(core, &own);
    sched_setaffinity(0, sizeof own, &own);
}

// Waits for `weft migrate`, which reports the pause.
static void be_moved(size_t bytes) {
    volatile long *memory = malloc(bytes);
    for (size_t i = 0; rank == 1 && i < bytes / sizeof *memory; i++)
        memory[i] = (long)i;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("ready");
    for (int flag; !weft_topology_epoch(); usleep(200))
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    free((void *)memory);
}

static void time_cases(const char *host, const char *shared_folder) {
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < 10; i++) { // so that every module has been chosen for the first layout
        latency(8);
        allreduce(1);
        bcast(BCAST_BYTES);
        put(8);
    }
    if (host && rank == 0 && weft_migrate(1, &(int){1}, host, 0))
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    take_core();
    start_floor(shared_folder);
    measure("latency:8", latency, 8, 2);
    measure("allreduce:8", allreduce, 1, 1);
    measure("bcast:65536", bcast, BCAST_BYTES, 1);
    measure("put:8", put, 8, 1);
    stop_floor();
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (count > 2)
        be_moved((size_t)atoi(words[2]) << 20);
    else
        time_cases(words[1], dirname(words[0]));
    MPI_Finalize();
    return 0;
}
