// ranks: 24
// local: it looks at the rings in shared memory
// On a full host, messages keep their order as links go between the receiver's inbox and rings of
// their own, and the rings go to the senders that are busy now.
#include <mpi.h>
#include <string.h>
#include <weft.h>

#include "payload.h"

enum { RINGS = 16, MOST_RANKS = 32, MOST_BYTES = 20000 };

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, ranks;
static int sent[MOST_RANKS], received[MOST_RANKS];

// Every size of buffer in the inbox, and messages of several frames.
static int bytes_of(int number) {
    static const int sizes[] = {0, 8, 88, 89, 8, 1048, 1049, 33, 8, 8192, 5, 8, MOST_BYTES};
    return sizes[number % (sizeof sizes / sizeof *sizes)];
}

static unsigned char *send_next(int to, MPI_Request *request) {
    int number = sent[to]++, bytes = bytes_of(number);
    unsigned char *payload = make_payload(number + rank, bytes);
    MPI_Isend(payload, bytes, MPI_BYTE, to, number, world, request);
    return payload;
}

static void receive_next(void) {
    static unsigned char in[MOST_BYTES];
    MPI_Status status;
    MPI_Recv(in, sizeof in, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status);
    int number = received[status.MPI_SOURCE]++;
    CHECK_EQ(status.MPI_TAG, number);
    CHECK(is_payload(in, number + status.MPI_SOURCE, bytes_of(number)));
}

// Ranks from `first` up to `end` each send so many to rank 0.
static void incast(int first, int end, int messages) {
    for (int i = 0; rank >= first && rank < end && i < messages; i++) {
        MPI_Request request;
        unsigned char *payload = send_next(0, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        free(payload);
    }
    for (int i = 0; rank == 0 && i < (end - first) * messages; i++)
        receive_next();
    MPI_Barrier(world);
}

// Of the host's file.
static long mapped_bytes(void) {
    char line[400];
    long bytes = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (unsigned long start, end; fgets(line, sizeof line, maps);)
        if (strstr(line, "/memfd:weft ") && sscanf(line, "%lx-%lx", &start, &end) == 2)
            bytes += (long)(end - start);
    fclose(maps);
    return bytes;
}

// How many ranks from `first` on have mapped more since `before`, which can only be a ring.
static int count_rings(int first, long before) {
    int rings = rank >= first && mapped_bytes() > before;
    MPI_Allreduce(MPI_IN_PLACE, &rings, 1, MPI_INT, MPI_SUM, world);
    return rings;
}

static void rings_follow_the_traffic(void) {
    enum { FIRST_NEWCOMER = 1 + RINGS };
    // These are too few to earn a ring, and have all else mapped.
    for (int other = 1; other < ranks; other++) {
        if (rank == 0)
            MPI_Send(NULL, 0, MPI_BYTE, other, 0, world);
        if (rank == other)
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, world, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 5; i++)
        incast(1, ranks, 2);
    long before = mapped_bytes();
    CHECK_EQ(count_rings(1, before), 0);

    incast(1, FIRST_NEWCOMER, 60);
    CHECK_EQ(count_rings(1, before), RINGS);
    for (int turn = 0; count_rings(FIRST_NEWCOMER, before) < ranks - FIRST_NEWCOMER; turn++) {
        CHECK(turn < 100);
        incast(FIRST_NEWCOMER, ranks, 150);
    }
    CHECK(count_rings(1, before) <= RINGS);
}

// Each round, every rank sends a burst to the ranks at a few distances.
static void shifting_partners(uint64_t seed) {
    enum { PARTNERS = 4, BURST = 40 };
    for (int round = 0; round < 12; round++) {
        MPI_Request requests[PARTNERS * BURST];
        unsigned char *payloads[PARTNERS * BURST];
        for (int i = 0, to = 0; i < PARTNERS * BURST; i++) {
            if (i % BURST == 0)
                to = (rank + 1 + (int)random_below(&seed, ranks - 1)) % ranks;
            payloads[i] = send_next(to, &requests[i]);
        }
        if (round % 4 == 3 && rank % 3 == 0)
            CHECK(!weft_set(round % 8 == 3 ? "transport = tcp" : "transport = default"));
        for (int i = 0; i < PARTNERS * BURST; i++)
            receive_next();
        MPI_Waitall(PARTNERS * BURST, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < PARTNERS * BURST; i++)
            free(payloads[i]);
        MPI_Barrier(world);
    }
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &ranks);
    rings_follow_the_traffic();
    shifting_partners(5);
    return MPI_Finalize();
}
