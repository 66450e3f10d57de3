// ranks: 1 3
// local: it makes shared windows
// A forked child has its own copy of the memory that MPI gave its parent.
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { BEFORE = 1, BY_PARENT, BY_CHILD };
enum { SMALL_PART = 6001, LARGE_PART = (6 << 20) + 1 }; // three of the latter are not copied whole

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, ranks;

static bool holds(const char *memory, size_t bytes, char value) {
    return memory[0] == value && !memcmp(memory, memory + 1, bytes - 1);
}

static void await(pid_t child) {
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

// Neither sees what the other writes after the fork.
static void check_own(char *memory, size_t bytes) {
    int written[2];
    CHECK(!pipe(written));
    memset(memory, BEFORE, bytes);
    pid_t child = fork();
    if (child == 0) {
        CHECK_EQ(read(written[0], &(char){0}, 1), 1);
        CHECK(holds(memory, bytes, BEFORE));
        memset(memory, BY_CHILD, bytes);
        _exit(0);
    }
    memset(memory, BY_PARENT, bytes);
    CHECK_EQ(write(written[1], "", 1), 1);
    await(child);
    CHECK(holds(memory, bytes, BY_PARENT));
    close(written[0]);
    close(written[1]);
}

static char *allocate(size_t bytes) {
    char *memory;
    MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
    return memory;
}

static void blocks(void) {
    for (size_t bytes = 5; bytes < 4 << 20; bytes *= 9) {
        char *memory = allocate(bytes);
        check_own(memory, bytes);
        MPI_Free_mem(memory);
    }
}

// As a destructor would at the child's exit, and also in a grandchild.
static void child_frees_and_allocates(void) {
    enum { BYTES = 70 << 20, TOUCHED = 9000 };
    char *kept = allocate(BYTES), *spare = allocate(2 << 20);
    memset(kept, BEFORE, TOUCHED);
    memset(spare, BEFORE, TOUCHED);
    MPI_Free_mem(spare);
    pid_t child = fork();
    if (child == 0) {
        check_own(kept, TOUCHED);
        MPI_Free_mem(kept);
        memset(allocate(2 << 20), BY_CHILD, TOUCHED);
        memset(allocate(BYTES), BY_CHILD, TOUCHED);
        _exit(0);
    }
    await(child);
    CHECK(holds(kept, TOUCHED, BEFORE));
    spare = allocate(2 << 20);
    CHECK(!memchr(spare, BY_CHILD, TOUCHED));
    MPI_Free_mem(spare);
    MPI_Free_mem(kept);
}

typedef int window_maker(MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *);

static void windows(window_maker *make, MPI_Aint bytes) {
    char *own, *next;
    MPI_Aint next_bytes;
    MPI_Win window;
    make(bytes, 1, MPI_INFO_NULL, world, &own, &window);
    check_own(own, bytes);
    MPI_Win_shared_query(window, (rank + 1) % ranks, &next_bytes, &(int){0}, &next);
    CHECK_EQ(next_bytes, bytes);
    MPI_Barrier(world);
    pid_t child = fork();
    if (child == 0) {
        CHECK(holds(next, bytes, BY_PARENT));
        memset(next, BY_CHILD, bytes);
        _exit(0);
    }
    await(child);
    MPI_Barrier(world);
    CHECK(holds(own, bytes, BY_PARENT));
    MPI_Barrier(world);
    // The parents still share it.
    memset(next, BEFORE, bytes);
    MPI_Barrier(world);
    CHECK(holds(own, bytes, BEFORE));
    MPI_Win_free(&window);
}

// A worker goes on reading a table that rank 0 holds for all, after the ranks have freed it.
static void child_outlasts_window(void) {
    enum { BYTES = 20000 };
    char *table;
    int freed[2];
    MPI_Win window;
    MPI_Win_allocate_shared(rank ? 0 : BYTES, 1, MPI_INFO_NULL, world, &table, &window);
    MPI_Win_shared_query(window, 0, &(MPI_Aint){0}, &(int){0}, &table);
    if (rank == 0)
        memset(table, BEFORE, BYTES);
    MPI_Barrier(world);
    CHECK(!pipe(freed));
    pid_t child = fork();
    if (child == 0) {
        CHECK_EQ(read(freed[0], &(char){0}, 1), 1);
        CHECK(holds(table, BYTES, BEFORE));
        _exit(0);
    }
    MPI_Barrier(world);
    MPI_Win_free(&window);
    MPI_Barrier(world);
    CHECK_EQ(write(freed[1], "", 1), 1);
    await(child);
    close(freed[0]);
    close(freed[1]);
}

static atomic_bool forks_done;

static void *fork_often(void *memory) {
    for (int i = 0; i < 20; i++)
        check_own(memory, 100);
    forks_done = true;
    return NULL;
}

static void from_another_thread(void) {
    char *memory = allocate(100);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, fork_often, memory));
    while (!forks_done)
        MPI_Free_mem(allocate(65 << 20));
    pthread_join(thread, NULL);
    MPI_Free_mem(memory);
}

int main(void) {
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);
    blocks();
    child_frees_and_allocates();
    windows(MPI_Win_allocate, SMALL_PART);
    windows(MPI_Win_allocate_shared, SMALL_PART);
    windows(MPI_Win_allocate_shared, LARGE_PART);
    child_outlasts_window();
    from_another_thread();
    char *outlasting = allocate(5000);
    MPI_Finalize();
    check_own(outlasting, 5000);
    return 0;
}
