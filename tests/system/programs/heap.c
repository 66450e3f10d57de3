// heap SCENARIO [private]: uses malloc and its relatives as programs do, and checks where the
// blocks lie. With `private`, none may lie in the host's file.
#include <errno.h>
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#ifdef OWN_MALLOC
void *__libc_malloc(size_t bytes);
void __libc_free(void *block);

void *malloc(size_t bytes) {
    return __libc_malloc(bytes);
}

void free(void *block) {
    __libc_free(block);
}
#endif

static bool sharing;
static int rank;

static bool in_file(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    bool found = false;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest;
        uintptr_t from = strtoul(line, &rest, 16), to = strtoul(rest + 1, NULL, 16);
        if (from <= (uintptr_t)address && (uintptr_t)address < to)
            found = strstr(line, "memfd:weft");
    }
    fclose(maps);
    return found;
}

static size_t kibibytes_of(const char *key) {
    FILE *totals = fopen("/proc/self/smaps_rollup", "r");
    size_t value = 0;
    for (char line[256]; fgets(line, sizeof line, totals);)
        if (!strncmp(line, key, strlen(key)))
            value = strtoul(line + strlen(key), NULL, 10);
    fclose(totals);
    return value;
}

static char *filled(size_t bytes, int value) {
    char *block = malloc(bytes);
    CHECK(block);
    return memset(block, value, bytes);
}

static bool holds(const char *block, size_t bytes, int value) {
    return !bytes || (*block == (char)value && !memcmp(block, block + 1, bytes - 1));
}

static void start(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
}

static void await_child(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
}

static void check_block(char *block, size_t bytes, size_t alignment) {
    CHECK(block && (uintptr_t)block % alignment == 0);
    CHECK(in_file(block) == sharing);
    size_t usable = malloc_usable_size(block);
    CHECK(usable >= bytes);
    block[0] = block[usable - 1] = 1;
    free(block);
}

static void relatives(void) {
    start();
    const size_t sizes[] = {16 * KIB, MIB + 1, 32 * MIB, 32 * MIB + 1, 100 * MIB};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t bytes = sizes[i], page = (size_t)getpagesize();
        check_block(malloc(bytes), bytes, 16);
        check_block(calloc(bytes, 1), bytes, 16);
        check_block(realloc(malloc(8), bytes), bytes, 16);
        check_block(reallocarray(malloc(20 * KIB), bytes, 1), bytes, 16);
        check_block(valloc(bytes), bytes, page);
        check_block(pvalloc(bytes), bytes, page);
        for (size_t alignment = 8; alignment <= 128 * MIB; alignment *= 8) {
            void *block;
            CHECK(!posix_memalign(&block, alignment, bytes));
            check_block(block, bytes, alignment);
            check_block(memalign(alignment, bytes), bytes, alignment);
            check_block(aligned_alloc(alignment, bytes), bytes, alignment);
        }
    }
    volatile size_t huge = (size_t)1 << 47;
    void *none;
    CHECK(!malloc(huge) && errno == ENOMEM);
    CHECK(!calloc(huge, huge));
    CHECK(posix_memalign(&none, 24, MIB) == EINVAL);
    char *kept = filled(40 * MIB, 3);
    CHECK(!realloc(kept, huge));
    CHECK(holds(kept, 40 * MIB, 3));
    char *page = kept + -(uintptr_t)kept % (size_t)getpagesize();
    CHECK(!madvise(page, MIB, MADV_DONTNEED) && holds(page, MIB, 0));
    free(kept);
    MPI_Finalize();
}

// Each rank reads the other's window while that one makes no MPI call, and waits to be written to.
static void use_without_target(char *block, size_t bytes, bool dynamic) {
    MPI_Win window;
    MPI_Aint own = dynamic ? (MPI_Aint)block : 0, other;
    if (dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_attach(window, block, (MPI_Aint)bytes);
    } else {
        MPI_Win_create(block, (MPI_Aint)bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    }
    volatile char *last = &block[bytes - 1];
    char before = *last, after = (char)(before + 1);
    MPI_Sendrecv(&own, 1, MPI_AINT, !rank, 0, &other, 1, MPI_AINT, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(20000); // lets the target leave the barrier
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        MPI_Put(&after, 1, MPI_CHAR, 1, other + (MPI_Aint)bytes - 1, 1, MPI_CHAR, window);
        MPI_Win_unlock(1, window);
    }
    while (rank == 1 && *last != after)
        usleep(1000);
    MPI_Barrier(MPI_COMM_WORLD);
    *last = before;
    if (dynamic)
        MPI_Win_detach(window, block);
    MPI_Win_free(&window);
}

static void check_fork(char *block, size_t bytes, int value) {
    int go[2];
    CHECK(!pipe(go));
    pid_t child = fork();
    if (!child) {
        char word;
        CHECK(read(go[0], &word, 1) == 1);
        CHECK(holds(block, bytes, value) && !in_file(block));
        memset(block, 99, bytes);
        free(block);
        CHECK(holds(calloc(1, MIB), MIB, 0));
        _exit(0);
    }
    memset(block, value + 1, bytes);
    CHECK(write(go[1], "", 1) == 1);
    await_child(child);
    CHECK(holds(block, bytes, value + 1));
    memset(block, value, bytes);
    close(go[0]);
    close(go[1]);
}

static void lifetime(void) {
    const size_t sizes[] = {100 * KIB, 40 * MIB};
    char *early[2], *late[2];
    for (int i = 0; i < 2; i++)
        early[i] = filled(sizes[i], 1);
    check_fork(early[0], sizes[0], 1);
    start();
    for (int i = 0; i < 2; i++) {
        CHECK(in_file(early[i]) == sharing && holds(early[i], sizes[i], 1));
        late[i] = filled(sizes[i], 2);
        MPI_Sendrecv(early[i], (int)sizes[i], MPI_CHAR, !rank, 0, late[i], (int)sizes[i], MPI_CHAR,
                     !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(holds(late[i], sizes[i], 1));
        if (sharing) {
            use_without_target(early[i], sizes[i], false);
            use_without_target(late[i], sizes[i], false);
            use_without_target(late[i], sizes[i], true);
        }
        check_fork(late[i], sizes[i], 1);
    }
    strcpy(late[0], "exit 7");
    CHECK(WEXITSTATUS(system(late[0])) == 7);
    CHECK(WEXITSTATUS(pclose(popen(late[0], "r"))) == 7);
    MPI_Finalize();
    for (int i = 0; i < 2; i++) {
        check_fork(early[i], sizes[i], 1);
        early[i] = realloc(early[i], 2 * sizes[i]);
        CHECK(holds(early[i], sizes[i], 1));
        free(early[i]);
        free(late[i]);
    }
}

static atomic_bool stop;

static void *count_up(void *block) {
    volatile long *counter = block;
    for (long count = 0; !stop; *counter = ++count)
        CHECK(*counter == count);
    return NULL;
}

// No write is lost, and no protection, when MPI_Init finds blocks in use.
static void busy_start(void) {
    pthread_t thread;
    char *block = filled(8 * MIB, 0);
    CHECK(!pthread_create(&thread, NULL, count_up, block));
    start();
    stop = true;
    pthread_join(thread, NULL);
    check_block(malloc(MIB), MIB, 16);
    free(block);
    MPI_Finalize();
}

static void guarded_start(void) {
    char *block = valloc(MIB);
    CHECK(!mprotect(block, (size_t)getpagesize(), PROT_NONE));
    start();
    int ends[2];
    CHECK(!pipe(ends) && write(ends[1], block, 1) < 0 && errno == EFAULT);
    MPI_Finalize();
}

static size_t draw_size(unsigned *seed) {
    size_t most = rand_r(seed) % 200 ? 4 * KIB << rand_r(seed) % 8 : 48 * MIB;
    return 1 + (size_t)rand_r(seed) % most;
}

static void *churn(void *argument) {
    enum { SLOTS = 24, STEPS = 600 };
    unsigned seed = (unsigned)(uintptr_t)argument;
    struct {
        char *block;
        size_t bytes;
        int value;
    } slots[SLOTS] = {0}, *slot;
    for (int step = 0; step < STEPS; step++) {
        slot = &slots[rand_r(&seed) % SLOTS];
        CHECK(holds(slot->block, slot->bytes, slot->value));
        size_t bytes = draw_size(&seed);
        int way = rand_r(&seed) % 3;
        if (way == 0) {
            slot->block = realloc(slot->block, bytes);
            CHECK(holds(slot->block, bytes < slot->bytes ? bytes : slot->bytes, slot->value));
        } else {
            free(slot->block);
            slot->block = way == 1 ? calloc(bytes, 1) : memalign(16 << rand_r(&seed) % 12, bytes);
            CHECK(way != 1 || holds(slot->block, bytes, 0));
        }
        slot->bytes = bytes;
        slot->value = 1 + step % 90;
        memset(slot->block, slot->value, bytes);
        if (step % (STEPS / 2) != 100)
            continue;
        pid_t child = fork();
        for (int i = 0; !child && i < SLOTS; i++) {
            CHECK(holds(slots[i].block, slots[i].bytes, slots[i].value));
            free(slots[i].block);
        }
        if (!child)
            _exit(0);
        memset(slot->block, ++slot->value, bytes);
        await_child(child);
    }
    for (int i = 0; i < SLOTS; i++)
        free(slots[i].block);
    return NULL;
}

static void threads(void) {
    start();
    pthread_t others[3];
    for (uintptr_t i = 0; i < 3; i++)
        CHECK(!pthread_create(&others[i], NULL, churn, (void *)(i + 1)));
    for (int i = 0; i < 3; i++)
        pthread_join(others[i], NULL);
    MPI_Finalize();
}

static void growth(void) {
    start();
    char *block = NULL;
    for (size_t i = 0; i < 100; i++) {
        block = realloc(block, (i + 1) * MIB);
        memset(block + i * MIB, (int)i, MIB);
    }
    CHECK(in_file(block) == sharing);
    block = realloc(realloc(block, 50 * MIB), 2000 * MIB);
    for (size_t i = 0; i < 50; i++)
        CHECK(holds(block + i * MIB, MIB, (int)i));
    free(block);
    MPI_Finalize();
}

static void bounded(void) {
    enum { COUNT = 300 };
    start();
    size_t before = kibibytes_of("Rss:");
    char *blocks[COUNT], *sparse = calloc(2048, MIB);
    for (size_t i = 0; i < 2048; i++)
        sparse[i * MIB] = 1;
    for (int i = 0; i < COUNT; i++)
        blocks[i] = malloc(MIB);
    CHECK(kibibytes_of("Rss:") < before + 100 * KIB);
    for (int i = 0; i < COUNT; i++)
        memset(blocks[i], 1, MIB);
    for (int i = 0; i < COUNT; i++)
        free(blocks[i]);
    free(sparse);
    CHECK(kibibytes_of("Rss:") < before + 100 * KIB);
    MPI_Finalize();
}

// Under a limit, blocks come from the file as long as they can and then from the C library.
static void limited(void) {
    enum { COUNT = 40 };
    start();
    char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = filled(8 * MIB, i);
    CHECK(in_file(blocks[0]) && !in_file(blocks[COUNT - 1]));
    for (int i = 0; i < COUNT; i++) {
        CHECK(holds(blocks[i], 8 * MIB, i));
        free(blocks[i]);
    }
    MPI_Finalize();
}

static void waiting(void) {
    start();
    check_block(malloc(MIB), MIB, 16);
    check_block(valloc(MIB), MIB, 16);
    puts("ready");
    fflush(stdout);
    getchar();
    MPI_Finalize();
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"relatives", relatives},   {"lifetime", lifetime},
                     {"busy_start", busy_start}, {"guarded_start", guarded_start},
                     {"threads", threads},       {"growth", growth},
                     {"bounded", bounded},       {"limited", limited},
                     {"waiting", waiting}};
    sharing = count < 3;
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (!strcmp(words[1], scenarios[i].name)) {
            scenarios[i].run();
            return 0;
        }
    }
    return 2;
}
