// ranks: 1 2 5
// env: WEFT_TRANSPORT=tcp
// Programs that send far more than a window before they receive are unsafe, but run on other MPIs.
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/base.h"
#include "engine/p2p/credit.h"
#include "engine/p2p/message.h"
#include "payload.h"

enum { BYTES = 2000, MESSAGES = 5000, EMPTY_MESSAGES = 30000, DATA = 1, LAST, UNWANTED };

static int rank, size, next, previous;
static unsigned char *payload;
static MPI_Request requests[MESSAGES];

static void send_all(int to, int messages, int bytes) {
    for (int i = 0; i < messages; i++)
        MPI_Send(payload, bytes, MPI_BYTE, to, DATA, MPI_COMM_WORLD);
}

static void receive_all(int from, int messages, int bytes) {
    for (int i = 0; i < messages; i++) {
        unsigned char got[BYTES] = {0};
        MPI_Recv(got, bytes, MPI_BYTE, from, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(i % 50 || is_payload(got, 1, (size_t)bytes));
    }
}

static void start_all(int to) {
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(payload, BYTES, MPI_BYTE, to, DATA, MPI_COMM_WORLD, &requests[i]);
}

static void ring(void) {
    send_all(next, MESSAGES, BYTES);
    receive_all(previous, MESSAGES, BYTES);
}

static void ring_of_empty_messages(void) {
    send_all(next, EMPTY_MESSAGES, 0);
    receive_all(previous, EMPTY_MESSAGES, 0);
}

static void ring_that_waits(void) {
    start_all(next);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    receive_all(previous, MESSAGES, BYTES);
}

static void ring_that_tests(void) {
    start_all(next);
    for (int done = 0; !done;)
        MPI_Testall(MESSAGES, requests, &done, MPI_STATUSES_IGNORE);
    receive_all(previous, MESSAGES, BYTES);
}

// Rank 0 sends to the last rank, which first waits for a word that is passed from rank to rank.
static void chain(bool from_anyone) {
    if (rank == 0)
        send_all(size - 1, MESSAGES, BYTES);
    else
        MPI_Recv(NULL, 0, MPI_BYTE, from_anyone ? MPI_ANY_SOURCE : previous, LAST, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    if (rank < size - 1)
        MPI_Send(NULL, 0, MPI_BYTE, next, LAST, MPI_COMM_WORLD);
    else
        receive_all(0, MESSAGES, BYTES);
}

static void chain_of_named_ranks(void) {
    chain(false);
}

static void chain_of_wildcards(void) {
    chain(true);
}

static void all_to_one_across_collectives(void) {
    send_all(0, MESSAGES, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    send_all(0, MESSAGES, BYTES);
    MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int sender = 0; rank == 0 && sender < size; sender++)
        receive_all(sender, 2 * MESSAGES, BYTES);
}

// Some are withdrawn while they are held, from either end and from the middle.
static void cancelled(void) {
    start_all(next);
    for (int i = 0; i < MESSAGES; i++)
        if (i * 7 % MESSAGES % 2)
            MPI_Cancel(&requests[i * 7 % MESSAGES]);
    for (int i = 1; i < MESSAGES; i += 2) {
        MPI_Status status;
        int withdrawn;
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &withdrawn);
        CHECK(withdrawn);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    receive_all(previous, MESSAGES / 2, BYTES);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    payload = make_payload(1, BYTES);
    alarm(60); // the loans that follow a standstill would get there too, but not so soon
    void (*cases[])(void) = {
        ring,      ring_of_empty_messages, ring_that_waits,    ring_that_tests,
        cancelled, chain_of_named_ranks,   chain_of_wildcards, all_to_one_across_collectives};
    for (size_t i = 0; i < WEFT_COUNT(cases); i++) {
        cases[i]();
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(!weft_held_sends);
    }

    // Nobody receives these, and rank 0 waits in MPI_Finalize.
    for (int i = 0; rank && i < 3 * MESSAGES; i++)
        MPI_Send(payload, BYTES, MPI_BYTE, 0, UNWANTED, MPI_COMM_WORLD);
    free(payload);
    return MPI_Finalize();
}
