// ranks: 2
// env: WEFT_PROTOCOL=single-copy
// local: one rank reads the other's memory while that one computes
// Large messages from and to memory that MPI_Alloc_mem gave, which the other rank maps.
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "payload.h"

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank;

static unsigned char *allocate(size_t bytes) {
    unsigned char *memory;
    MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory);
    return memory;
}

static void send_from(unsigned char *out, int seed, int bytes, MPI_Request *request) {
    unsigned char *payload = make_payload(seed, bytes);
    memcpy(out, payload, bytes);
    free(payload);
    MPI_Isend(out, bytes, MPI_BYTE, !rank, 0, world, request);
}

static void receive_at(unsigned char *in, int seed, int bytes) {
    in[-1] = in[bytes] = 0xee;
    MPI_Recv(in, bytes + 1, MPI_BYTE, !rank, 0, world, MPI_STATUS_IGNORE);
    CHECK(is_payload(in, seed, bytes) && in[-1] == 0xee && in[bytes] == 0xee);
}

// Each pairing of allocated and private memory, one way and both ways at once.
static void pairings(void) {
    enum { BYTES = 300001, ROOM = BYTES + 100 };
    unsigned char *outs[] = {allocate(ROOM), malloc(ROOM)}, *ins[] = {allocate(ROOM), malloc(ROOM)};
    for (int seed = 0; seed < 32; seed++) {
        bool both = seed & 4;
        MPI_Request send = MPI_REQUEST_NULL;
        if (both || rank == 0)
            send_from(outs[seed & 1] + seed, seed, BYTES, &send);
        if (both || rank == 1)
            receive_at(ins[seed >> 1 & 1] + 1 + seed, seed, BYTES);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    MPI_Free_mem(outs[0]);
    MPI_Free_mem(ins[0]);
    free(outs[1]);
    free(ins[1]);
}

// The messages overlap, so some lie across any boundary at which a mapping may end.
static void across_a_large_allocation(void) {
    enum { BYTES = 2 << 20, WHOLE = 68 << 20 };
    unsigned char *memory = allocate(WHOLE);
    for (int at = 1; at + BYTES < WHOLE; at += BYTES - 8191) {
        MPI_Request send = MPI_REQUEST_NULL;
        if (rank == 0)
            send_from(memory + at, at % 251, BYTES, &send);
        else
            receive_at(memory + at, at % 251, BYTES);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    MPI_Free_mem(memory);
}

// The receiver needs neither the sender's help nor the kernel's.
static void from_a_sender_that_computes(void) {
    enum { BYTES = 1 << 20 };
    atomic_int *received;
    MPI_Win window;
    MPI_Win_allocate_shared(sizeof *received, 1, MPI_INFO_NULL, world, &received, &window);
    MPI_Win_shared_query(window, 0, &(MPI_Aint){0}, &(int){0}, &received);
    unsigned char *memory = allocate(BYTES + 2);
    *received = 0;
    MPI_Barrier(world);
    MPI_Request send = MPI_REQUEST_NULL;
    if (rank == 0) {
        send_from(memory, 5, BYTES, &send);
        while (!*received)
            sched_yield();
    } else {
        receive_at(memory + 1, 5, BYTES);
        *received = 1;
    }
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Free_mem(memory);
    MPI_Win_free(&window);
}

// Views of all the other rank's blocks would be more than a limit on address space may allow.
static void from_many_allocations(void) {
    enum { BYTES = 64 << 10, WHOLE = 64 << 20, BLOCKS = 12 };
    unsigned char *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = allocate(WHOLE);
    for (int i = 0; i < BLOCKS; i++) {
        MPI_Request send = MPI_REQUEST_NULL;
        if (rank == 0)
            send_from(blocks[i], i, BYTES, &send);
        else
            receive_at(blocks[i] + 1, i, BYTES);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    MPI_Free_mem(allocate(4 * WHOLE));
    for (int i = 0; i < BLOCKS; i++)
        MPI_Free_mem(blocks[i]);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &rank);
    pairings();
    across_a_large_allocation();
    from_a_sender_that_computes();
    from_many_allocations();
    MPI_Finalize();
    return 0;
}
