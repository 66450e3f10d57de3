// wander FOLDER [shared|split|call|threads|across|file|batch][,...]
//
// Checked traffic of every kind, for ranks that are moved meanwhile. It runs until FOLDER/stop
// exists, and rank 0 makes no MPI call while FOLDER/pause does. At the end rank 0 echoes its input,
// and keeps the others waiting in MPI_Finalize while FOLDER/linger exists.
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#include "payload.h"

enum { LONG_BYTES = 3 << 20, SUMS = 5000, SLOTS = 3, WARM = 8, BLOCK = 8192, MOST_RANKS = 8 };

static int rank, size, next, previous, callbacks;
static const char *folder;

static bool exists(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return !access(path, F_OK);
}

// The messages of a round are received in the next, so some are always unexpected or announced.
static void exchange(long round, bool last) {
    static unsigned char *sent[2][2];
    static MPI_Request sends[2][2];
    for (int i = 0; i < 2; i++) {
        uint64_t key = (uint64_t)(round * 2 + i) * size + rank, seed = key;
        size_t bytes = round % 16 == 0 && i ? LONG_BYTES : random_size(&seed, 18);
        sent[round % 2][i] = make_payload(key, bytes);
        MPI_Isend(sent[round % 2][i], (int)bytes, MPI_BYTE, next, i, MPI_COMM_WORLD,
                  &sends[round % 2][i]);
    }
    static unsigned char received[LONG_BYTES];
    for (int i = 0; round && i < 2; i++) {
        MPI_Status status;
        int bytes;
        MPI_Recv(received, LONG_BYTES, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                 &status);
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        uint64_t key = (uint64_t)((round - 1) * 2 + i) * size + previous, seed = key;
        CHECK_EQ(status.MPI_TAG, i);
        CHECK_EQ(bytes, round % 16 == 1 && i ? LONG_BYTES : random_size(&seed, 18));
        CHECK(is_payload(received, key, (size_t)bytes));
    }
    for (int i = 0; round && i < 2; i++) {
        MPI_Wait(&sends[!(round % 2)][i], MPI_STATUS_IGNORE);
        free(sent[!(round % 2)][i]);
    }
    for (int i = 0; last && i < 2; i++) {
        MPI_Recv(received, LONG_BYTES, MPI_BYTE, previous, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Request_free(&sends[round % 2][i]);
    }
}

static long total_of(long round) {
    return size * round + size * (size - 1) / 2;
}

static void collect(long round, MPI_Comm comm) {
    static long many[SUMS], sums[SUMS];
    long one = round + rank, word = rank == round % size ? round : -1;
    MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_LONG, MPI_SUM, comm);
    CHECK_EQ(one, total_of(round));
    MPI_Bcast(&word, 1, MPI_LONG, (int)(round % size), comm);
    CHECK_EQ(word, round);
    for (int i = 0; i < SUMS; i++)
        many[i] = round + rank + i;
    MPI_Allreduce(many, sums, SUMS, MPI_LONG, MPI_SUM, comm);
    for (int i = 0; i < SUMS; i++)
        CHECK_EQ(sums[i], total_of(round + i));
    MPI_Alltoall(many, 1, MPI_LONG, sums, 1, MPI_LONG, comm);
    for (int i = 0; i < size; i++)
        CHECK_EQ(sums[i], round + i + rank);
    MPI_Barrier(comm);
}

// Slot 0 is counted up by get and put under a lock, and slot 1 atomically.
static void access_window(long round, MPI_Win window) {
    int target = (int)((round + rank) % size);
    long value, one = 1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Get(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, window);
    MPI_Win_flush(target, window);
    value++;
    MPI_Put(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, window);
    MPI_Accumulate(&one, 1, MPI_LONG, target, 1, 1, MPI_LONG, MPI_SUM, window);
    MPI_Win_unlock(target, window);
}

// Each rank stores in the part of the next on its host.
static void store_in_shared(long round, MPI_Comm host, MPI_Win window, const long *own) {
    int place, places, unit;
    MPI_Aint bytes;
    long *theirs;
    MPI_Comm_rank(host, &place);
    MPI_Comm_size(host, &places);
    MPI_Win_shared_query(window, (place + 1) % places, &bytes, &unit, &theirs);
    MPI_Win_fence(0, window);
    CHECK_EQ((*theirs)++, round);
    MPI_Win_fence(0, window);
    CHECK_EQ(*own, round + 1);
}

// Between the last rank and all the others: blocking, nonblocking and persistent.
static void reduce_across(long round, bool last) {
    static MPI_Comm across;
    static MPI_Request requests[2];
    static long term, sums[3];
    bool alone = rank == size - 1;
    term = round + rank;
    if (!round) {
        MPI_Comm side;
        MPI_Comm_split(MPI_COMM_WORLD, alone, 0, &side);
        MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, alone ? 0 : size - 1, 9, &across);
        MPI_Comm_free(&side);
    }
    MPI_Allreduce(&term, &sums[0], 1, MPI_LONG, MPI_SUM, across);
    if (!round)
        MPI_Allreduce_init(&term, &sums[1], 1, MPI_LONG, MPI_SUM, across, MPI_INFO_NULL, requests);
    MPI_Start(&requests[0]);
    MPI_Iallreduce(&term, &sums[2], 1, MPI_LONG, MPI_SUM, across, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 3; i++)
        CHECK_EQ(sums[i], alone ? total_of(round) - term : round + size - 1);
    if (last) {
        MPI_Request_free(&requests[0]);
        MPI_Comm_free(&across);
    }
}

// Each round adds a number from every rank at the shared pointer, and reads all of them back.
static void append_to_file(long round, bool last) {
    static MPI_File file;
    if (!round) {
        char path[4096];
        snprintf(path, sizeof path, "%s/numbers", folder);
        CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                               &file),
                 MPI_SUCCESS);
        MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
        MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "native", MPI_INFO_NULL);
        MPI_File_set_atomicity(file, true);
    }
    long term = round + rank, terms[MOST_RANKS] = {0}, sum = 0;
    MPI_File_write_shared(file, &term, 1, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at_all(file, round * size, terms, size, MPI_LONG, MPI_STATUS_IGNORE);
    for (int i = 0; i < size; i++)
        sum += terms[i];
    CHECK_EQ(sum, total_of(round));
    if (last)
        MPI_File_close(&file);
}

// Blocks that are large enough to be paced, by a persistent request and by a blocking call in turn.
static void send_batch(long round, bool last) {
    static long out[MOST_RANKS * BLOCK], in[MOST_RANKS * BLOCK];
    static MPI_Request request;
    if (!round)
        MPI_Alltoall_init(out, BLOCK, MPI_LONG, in, BLOCK, MPI_LONG, MPI_COMM_WORLD, MPI_INFO_NULL,
                          &request);
    for (int i = 0; i < size * BLOCK; i++)
        out[i] = (round + i) * size + rank;
    if (round % 2)
        MPI_Alltoall(out, BLOCK, MPI_LONG, in, BLOCK, MPI_LONG, MPI_COMM_WORLD);
    else
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < size * BLOCK; i++)
        CHECK_EQ(in[i], (round + (long)rank * BLOCK + i % BLOCK) * size + i / BLOCK);
    if (last)
        MPI_Request_free(&request);
}

static _Atomic bool counting = true;

static void *count_in_window(void *slot) {
    for (long count = 0; counting; count++) {
        CHECK_EQ((*(volatile long *)slot)++, count);
        usleep(50);
    }
    return NULL;
}

static void note_move(int epoch, void *context) {
    CHECK_EQ(epoch, ++*(int *)context);
}

// The others wait in a barrier, which on one host is in shared memory.
static void move_by_call(void) {
    int last = size - 1;
    if (rank == 0) {
        CHECK(weft_migrate(1, &size, "h5", 0) != MPI_SUCCESS);
        CHECK_EQ(weft_migrate(1, &last, "h5", 0), MPI_SUCCESS);
        CHECK_EQ(weft_migrate(1, &rank, "h5", 0), MPI_SUCCESS);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void report(void) {
    char name[MPI_MAX_PROCESSOR_NAME];
    const char *transport, *allreduce;
    int length, neighbours;
    MPI_Comm host;
    MPI_Get_processor_name(name, &length);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    weft_get(MPI_COMM_WORLD, next, "transport", 0, &transport);
    weft_get(MPI_COMM_WORLD, 0, "allreduce", 8, &allreduce);
    CHECK_EQ(callbacks, weft_topology_epoch());
    printf("{\"rank\": %d, \"host\": \"%s\", \"neighbours\": %d, \"epoch\": %d, \"next\": \"%s\", "
           "\"allreduce\": \"%s\"}\n",
           rank, name, neighbours, callbacks, transport, allreduce);
    for (char line[256]; rank == 0 && fgets(line, sizeof line, stdin);)
        fputs(line, stderr);
}

int main(int count, char **words) {
    int level;
    folder = words[1];
    const char *mode = count > 2 ? words[2] : "";
    bool threads = strstr(mode, "threads"), shared = strstr(mode, "shared");
    MPI_Init_thread(NULL, NULL, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    weft_set_topology_callback(note_move, &callbacks);

    long *slots, *own, term, sum, later;
    MPI_Win window, shared_window;
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Win_allocate(SLOTS * sizeof(long), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &slots,
                     &window);
    memset(slots, 0, SLOTS * sizeof(long));
    if (shared || strstr(mode, "split"))
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    if (shared) {
        MPI_Win_allocate_shared(sizeof(long), 1, MPI_INFO_NULL, host, &own, &shared_window);
        *own = 0;
    }
    pthread_t counter;
    if (threads)
        pthread_create(&counter, NULL, count_in_window, &slots[2]);
    MPI_Request pending[2];
    MPI_Allreduce_init(&term, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, pending);
    MPI_Barrier(MPI_COMM_WORLD);

    long round = 0;
    double clock = MPI_Wtime();
    for (int stop = 0; !stop; round++) {
        stop = exists("stop");
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
        term = round + rank;
        MPI_Start(&pending[0]);
        MPI_Iallreduce(&term, &later, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD, &pending[1]);
        exchange(round, stop);
        access_window(round, window);
        MPI_Comm fresh;
        MPI_Comm_dup(MPI_COMM_WORLD, &fresh);
        collect(round, round % 4 ? MPI_COMM_WORLD : fresh);
        MPI_Comm_free(&fresh);
        if (shared)
            store_in_shared(round, host, shared_window, own);
        if (strstr(mode, "across"))
            reduce_across(round, stop);
        if (strstr(mode, "file"))
            append_to_file(round, stop);
        if (round == 5 && strstr(mode, "call"))
            move_by_call();
        MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
        CHECK(sum == total_of(round) && later == sum);
        CHECK(MPI_Wtime() > clock);
        clock = MPI_Wtime();
        if (round == WARM && rank == 0)
            puts("running");
        if (round >= WARM && strstr(mode, "batch"))
            send_batch(round - WARM, stop);
        while (rank == 0 && exists("pause"))
            usleep(1000);
        usleep(500);
    }

    counting = false;
    if (threads)
        pthread_join(counter, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    CHECK(slots[0] == round && slots[1] == round);
    MPI_Win_unlock(rank, window);
    report();
    MPI_Request_free(&pending[0]);
    MPI_Win_free(&window);
    if (shared)
        MPI_Win_free(&shared_window);
    if (host != MPI_COMM_NULL)
        MPI_Comm_free(&host);
    while (rank == 0 && exists("linger"))
        usleep(1000);
    MPI_Finalize();
    return 0;
}
