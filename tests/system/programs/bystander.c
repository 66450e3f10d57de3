// bystander FOLDER: threads, a signal handler and a child that make no MPI calls, and end the job
// if they notice a move. It runs until FOLDER/stop appears.
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONG_SECONDS = 1000, BLOCK_BYTES = 4 << 20 };
enum { NANOSLEEP, SLEEP_UNTIL, POLL, EPOLL, SIGNAL_WAIT, CONDITION, WAITS };

static atomic_long *in_window, *in_block, *in_shared; // the last is one counter for all ranks
static atomic_long ticks, writes;
static atomic_bool over;

static void require(int condition, const char *what) {
    if (condition)
        return;
    dprintf(STDERR_FILENO, "noticed: %s (errno %d)\n", what, errno);
    _exit(3);
}

// The allocator has one lock, which a thread nearly always holds when it is frozen.
static pthread_mutex_t heap = PTHREAD_MUTEX_INITIALIZER;
static atomic_int wanting_heap;
void *__libc_malloc(size_t bytes);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *memory);

static void pass_lock(void) {
    wanting_heap++;
    pthread_mutex_lock(&heap);
    pthread_mutex_unlock(&heap);
    wanting_heap--;
}

void *realloc(void *memory, size_t bytes) {
    pass_lock();
    return __libc_realloc(memory, bytes);
}

void *malloc(size_t bytes) {
    pass_lock();
    return __libc_malloc(bytes);
}

void *calloc(size_t count, size_t size) {
    pass_lock();
    return __libc_calloc(count, size);
}

void free(void *memory) {
    pass_lock();
    __libc_free(memory);
}

static void *hold_heap(void *unused) {
    while (!over) {
        pthread_mutex_lock(&heap);
        while (!wanting_heap && !over)
            usleep(200);
        pthread_mutex_unlock(&heap);
        while (wanting_heap)
            sched_yield();
    }
    return unused;
}

static void tick(int number) {
    require(number == SIGALRM, "a SIGCONT");
    in_window[1]++;
    ticks++;
}

static void *write_memory(void *unused) {
    int zeros = open("/dev/zero", O_RDONLY);
    while (!over) {
        in_window[0]++;
        in_block[0]++;
        in_shared[0]++;
        writes++;
        require(read(zeros, in_block + 1, sizeof(long)) == sizeof(long), "a failed read");
        require(!usleep(100), "a short usleep");
    }
    return unused;
}

static void *wait_long(void *which) {
    static const char *const names[] = {"nanosleep",  "clock_nanosleep", "poll",
                                        "epoll_wait", "sigtimedwait",    "pthread_cond_timedwait"};
    struct timespec span = {.tv_sec = LONG_SECONDS}, end;
    clock_gettime((long)which == CONDITION ? CLOCK_REALTIME : CLOCK_MONOTONIC, &end);
    end.tv_sec += LONG_SECONDS;
    sigset_t none;
    sigemptyset(&none);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    switch ((long)which) {
    case NANOSLEEP:
        nanosleep(&span, NULL);
        break;
    case SLEEP_UNTIL:
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
        break;
    case POLL:
        poll(NULL, 0, LONG_SECONDS * 1000);
        break;
    case EPOLL:
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
        break;
    case SIGNAL_WAIT:
        sigtimedwait(&none, NULL, &span);
        break;
    default:
        pthread_mutex_lock(&mutex);
        pthread_cond_timedwait(&(pthread_cond_t){0}, &mutex, &end);
    }
    require(0, names[(long)which]);
    return NULL;
}

int main(int count, char **words) {
    pid_t child = fork();
    if (!child)
        wait_long((void *)POLL);
    int provided, rank, size, unit;
    MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    // Ranks 0 and 1 share a window.
    MPI_Comm pair;
    MPI_Win window, shared;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    MPI_Win_allocate_shared(sizeof(long), 1, MPI_INFO_NULL, pair, &in_shared, &shared);
    MPI_Win_shared_query(shared, 0, &(MPI_Aint){0}, &unit, &in_shared);
    MPI_Win_allocate(3 * sizeof(long), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &in_window, &window);
    MPI_Alloc_mem(BLOCK_BYTES, MPI_INFO_NULL, &in_block);
    for (size_t i = 0; i < BLOCK_BYTES / sizeof(long); i++)
        in_block[i] = (long)i;
    in_window[0] = in_window[1] = in_shared[0] = 0;
    MPI_Barrier(MPI_COMM_WORLD);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t writer, holder, waiter;
    pthread_create(&writer, NULL, write_memory, NULL);
    for (long which = 0; which < WAITS; which++)
        pthread_create(&waiter, NULL, wait_long, (void *)which);
    pthread_create(&holder, NULL, hold_heap, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    signal(SIGALRM, tick);
    signal(SIGCONT, tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);

    require(!chdir(words[1]), "no folder");
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank)
        puts("running");
    for (int stop = 0; !stop; usleep(1000)) {
        int next = (rank + 1) % size;
        long unused;
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
        MPI_Get(&unused, 1, MPI_LONG, next, 2 * sizeof(long), 1, MPI_LONG, window);
        MPI_Win_unlock(next, window);
        stop = !access("stop", F_OK);
        MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    for (long seen = ticks; ticks == seen;)
        usleep(1000);
    signal(SIGALRM, SIG_IGN);
    over = 1;
    pthread_join(writer, NULL);
    pthread_join(holder, NULL);

    long both = writes;
    MPI_Allreduce(MPI_IN_PLACE, &both, 1, MPI_LONG, MPI_SUM, pair);
    require(in_window[0] == writes && in_block[0] == writes, "a thread's write was lost");
    require(in_shared[0] == both, "a write to the shared window was lost");
    require(in_window[1] == ticks, "a handler's write was lost");
    require(!waitpid(child, NULL, WNOHANG), "the child woke");
    kill(child, SIGKILL);
    MPI_Win_free(&window);
    MPI_Win_free(&shared);
    return MPI_Finalize();
}
