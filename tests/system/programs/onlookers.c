// onlookers FOLDER: eight ranks, of which the last is to be moved. Files in FOLDER direct them, and
// they run until `stop` appears. Every message is numbered and checked.
//
//   0 and 1, 2 and 3  are pairs that talk to nobody else, and add a byte to `rounds-0` or
//   `rounds-2`
//                     for each round
//   4                 talks to 7 all the time, by messages, a collective and a window
//   5                 talks to nobody until `introduce` appears. It then posts messages to 7, meets
//                     6, makes `introduced`, and waits for 7's answer
//   6                 makes no MPI call while `compute` exists, and says so by making `computing`
//   7                 adds a byte to `rounds-7` for each of its rounds with 4
#include <fcntl.h>
#include <mpi.h>
#include <stdbool.h>
#include <unistd.h>

#include "check.h"

enum { MOVER = 7, MOST_WORDS = 100000, PAUSE_MICROSECONDS = 2000 };
enum { ROUND_TAG, INTRODUCTION_TAG };

static const int sizes[] = {1, 500, 3000, 20000, MOST_WORDS};
enum { SIZES = sizeof sizes / sizeof *sizes };

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, out[SIZES][MOST_WORDS], in[MOST_WORDS];

static bool exists(const char *name) {
    return !access(name, F_OK);
}

// The file is not kept open, since a rank that writes to one may not be able to move.
static void append_byte(const char *name) {
    int file = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    CHECK_EQ(write(file, "", 1), 1);
    close(file);
}

static void count_round(void) {
    char name[32];
    snprintf(name, sizeof name, "rounds-%d", rank);
    append_byte(name);
}

static void post(int peer, int tag, int number, MPI_Request *request) {
    int *words = out[number % SIZES];
    for (int i = 0; i < sizes[number % SIZES]; i++)
        words[i] = number + i;
    MPI_Isend(words, sizes[number % SIZES], MPI_INT, peer, tag, world, request);
}

static void take(int peer, int tag, int number) {
    MPI_Status status;
    int count;
    MPI_Recv(in, MOST_WORDS, MPI_INT, MPI_ANY_SOURCE, tag, world, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQ(status.MPI_SOURCE, peer);
    CHECK_EQ(count, sizes[number % SIZES]);
    for (int i = 0; i < count; i++)
        CHECK_EQ(in[i], number + i);
}

static void exchange(int peer, int number) {
    MPI_Request request;
    post(peer, ROUND_TAG, number, &request);
    take(peer, ROUND_TAG, number);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static bool agree_to_stop(MPI_Comm pair) {
    int stop = exists("stop");
    usleep(PAUSE_MICROSECONDS);
    MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, pair);
    return stop;
}

static void be_in_pair(MPI_Comm pair) {
    for (int round = 0; !agree_to_stop(pair); round++) {
        exchange(rank ^ 1, round);
        count_round();
    }
}

static void answer_introduction(void) {
    int has_come;
    MPI_Iprobe(5, INTRODUCTION_TAG, world, &has_come, MPI_STATUS_IGNORE);
    if (!has_come)
        return;
    for (int number = 0; number < SIZES; number++)
        take(5, INTRODUCTION_TAG, number);
    MPI_Send(NULL, 0, MPI_INT, 5, INTRODUCTION_TAG, world);
}

static void be_with_mover(MPI_Comm pair) {
    MPI_Win window;
    int *counter, other = rank != MOVER;
    MPI_Win_allocate(sizeof *counter, sizeof *counter, MPI_INFO_NULL, pair, &counter, &window);
    *counter = 0;
    for (int round = 0; !agree_to_stop(pair); round++) {
        int before;
        exchange(rank == MOVER ? 4 : MOVER, round);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, other, 0, window);
        MPI_Fetch_and_op(&(int){1}, &before, MPI_INT, other, 0, MPI_SUM, window);
        MPI_Win_unlock(other, window);
        CHECK_EQ(before, round);
        count_round();
        if (rank == MOVER)
            answer_introduction();
    }
    MPI_Win_free(&window);
}

static bool has_message(void) {
    int has_come;
    usleep(PAUSE_MICROSECONDS);
    MPI_Iprobe(MPI_ANY_SOURCE, ROUND_TAG, world, &has_come, MPI_STATUS_IGNORE);
    return has_come;
}

static void be_newcomer(void) {
    while (!exists("introduce") && !exists("stop"))
        has_message();
    if (!exists("introduce"))
        return;
    MPI_Request requests[SIZES];
    for (int number = 0; number < SIZES; number++)
        post(MOVER, INTRODUCTION_TAG, number, &requests[number]);
    MPI_Ssend(NULL, 0, MPI_INT, 6, ROUND_TAG, world);
    append_byte("introduced");
    MPI_Waitall(SIZES, requests, MPI_STATUSES_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, MOVER, INTRODUCTION_TAG, world, MPI_STATUS_IGNORE);
    append_byte("answered");
}

static void be_computing(void) {
    while (!exists("stop")) {
        if (has_message())
            MPI_Recv(NULL, 0, MPI_INT, 5, ROUND_TAG, world, MPI_STATUS_IGNORE);
        if (exists("compute"))
            append_byte("computing");
        while (exists("compute") && !exists("stop"))
            usleep(PAUSE_MICROSECONDS);
    }
}

int main(int count, char **words) {
    static const int colours[] = {0, 0, 1, 1, 2, MPI_UNDEFINED, MPI_UNDEFINED, 2};
    MPI_Comm pair;
    MPI_Init(&count, &words);
    MPI_Comm_rank(world, &rank);
    CHECK(!chdir(words[1]));
    MPI_Comm_split(world, colours[rank], rank, &pair);
    if (rank == 0)
        puts("running");
    if (rank < 4)
        be_in_pair(pair);
    else if (rank == 5)
        be_newcomer();
    else if (rank == 6)
        be_computing();
    else
        be_with_mover(pair);
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world);
    CHECK_EQ(sum, 28);
    return MPI_Finalize();
}
