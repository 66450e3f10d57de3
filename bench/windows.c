// windows MEMORY/KIND:BYTES...
//
// Times one-sided calls from rank 0 to rank 1. MEMORY is `allocated`, from MPI_Win_allocate, or
// `heap`, from malloc. Under passive synchronisation rank 1 waits in MPI meanwhile.
#include "measure.h"

enum { MOST_BYTES = 1 << 20, BURST = 64 };

static double out[MOST_BYTES / sizeof(double)], in[MOST_BYTES / sizeof(double)];
static MPI_Win window;
static MPI_Group other;

static void start_put(int bytes, int displacement) {
    MPI_Put(out, bytes, MPI_BYTE, 1, displacement, bytes, MPI_BYTE, window);
}

static void put(int bytes) {
    start_put(bytes, 0);
}

static void burst(int bytes) {
    for (int i = 0; i < BURST; i++)
        start_put(bytes, i * bytes);
}

static void get(int bytes) {
    MPI_Get(in, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
}

static void accumulate(int bytes) {
    int count = bytes / (int)sizeof(double);
    MPI_Accumulate(out, count, MPI_DOUBLE, 1, 0, count, MPI_DOUBLE, MPI_SUM, window);
}

static void fetch_and_op(int bytes) {
    (void)bytes;
    MPI_Fetch_and_op(out, in, MPI_INT64_T, 1, 0, MPI_SUM, window);
}

static void compare_and_swap(int bytes) {
    (void)bytes;
    MPI_Compare_and_swap(out, out + 1, in, MPI_INT64_T, 1, 0, window);
}

static void (*accesses)(int bytes);

static void flushed(int bytes) {
    if (rank == 0) {
        accesses(bytes);
        MPI_Win_flush(1, window);
    }
}

static void locked(int bytes) {
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        accesses(bytes);
        MPI_Win_unlock(1, window);
    }
}

static void fenced(int bytes) {
    if (rank == 0)
        accesses(bytes);
    MPI_Win_fence(0, window);
}

static void posted(int bytes) {
    if (rank == 0) {
        MPI_Win_start(other, 0, window);
        accesses(bytes);
        MPI_Win_complete(window);
    } else {
        MPI_Win_post(other, 0, window);
        MPI_Win_wait(window);
    }
}

static const struct kind {
    const char *name;
    void (*step)(int bytes), (*accesses)(int bytes);
} kinds[] = {
    {"put", flushed, put},
    {"get", flushed, get},
    {"burst", flushed, burst},
    {"accumulate", flushed, accumulate},
    {"fetch-and-op", flushed, fetch_and_op},
    {"compare-and-swap", flushed, compare_and_swap},
    {"lock", locked, put},
    {"fence", fenced, put},
    {"post-start", posted, put},
};

static void run_case(const char *name, const struct kind *kind, int on_heap, int bytes) {
    void *heap = on_heap ? malloc(MOST_BYTES) : NULL, *base = heap;
    if (on_heap)
        MPI_Win_create(base, MOST_BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    else
        MPI_Win_allocate(MOST_BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    memset(base, 0, MOST_BYTES);
    if (kind->step == flushed)
        MPI_Win_lock_all(0, window);
    if (kind->step == fenced)
        MPI_Win_fence(0, window);
    accesses = kind->accesses;
    measure(name, kind->step, bytes, accesses == burst ? BURST : 1);
    if (kind->step == flushed)
        MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    free(heap);
}

static void run_named(const char *name) {
    char memory[16], verb[32];
    int bytes = 0, words = sscanf(name, "%15[^/]/%31[^:]:%d", memory, verb, &bytes);
    for (size_t i = 0; words == 3 && i < sizeof kinds / sizeof *kinds; i++) {
        int most = kinds[i].accesses == burst ? MOST_BYTES / BURST : MOST_BYTES;
        if (!strcmp(verb, kinds[i].name) && bytes >= 0 && bytes <= most) {
            run_case(name, &kinds[i], !strcmp(memory, "heap"), bytes);
            return;
        }
    }
    fprintf(stderr, "no such case: %s\n", name);
    MPI_Abort(MPI_COMM_WORLD, 2);
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &other);
    for (size_t i = 0; i < sizeof out / sizeof *out; i++)
        out[i] = in[i] = 1;
    start_floor("/dev/shm");
    for (int i = 1; i < count; i++)
        run_named(words[i]);
    stop_floor();
    MPI_Group_free(&other);
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
