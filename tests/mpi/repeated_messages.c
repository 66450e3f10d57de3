// ranks: 2
// env: WEFT_TRANSPORT=tcp
// local: one rank signals the other
// What changes once traffic repeats: long messages that go unasked, buffers that are reused before
// their bytes have left, and partitions that share a message.
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "payload.h"

enum { MOST_BYTES = 900000, DEPTH = 6, PARTITIONS = 64 };

static const MPI_Comm world = MPI_COMM_WORLD;
static int rank, other;
static unsigned char buffer[MOST_BYTES];

static void fill(uint64_t key, int bytes) {
    for (int i = 0; i < bytes; i++)
        buffer[i] = payload_byte(key, i);
}

// Each receive is posted before its message comes, which earns the sender a permit.
static void replace_repeatedly(int bytes) {
    fill(rank, bytes);
    for (int round = 1; round <= 9; round++) {
        MPI_Sendrecv_replace(buffer, bytes, MPI_BYTE, other, 0, other, 0, world, MPI_STATUS_IGNORE);
        CHECK(is_payload(buffer, round % 2 ? other : rank, bytes));
    }
}

// Enough rounds for a trial of every way to copy, with the receive's buffer mapped or not.
static void exchange_mapped(int bytes, bool both) {
    unsigned char *out, *in = buffer;
    MPI_Alloc_mem(2 * (MPI_Aint)bytes, MPI_INFO_NULL, &out);
    if (both)
        in = out + bytes;
    for (int round = 0; round < 40; round++) {
        memset(out, 2 * round + rank, bytes);
        MPI_Sendrecv(out, bytes, MPI_BYTE, other, 0, in, bytes, MPI_BYTE, other, 0, world,
                     MPI_STATUS_IGNORE);
        CHECK_EQ(in[0], 2 * round + other);
        CHECK(!memcmp(in, in + 1, bytes - 1));
    }
    MPI_Free_mem(out);
}

// Together they are more than a link holds, so the later ones must be copied.
static void overwrite_buffered_sends(int bytes) {
    for (int i = 0; i < DEPTH; i++) {
        fill(i, bytes);
        MPI_Bsend(buffer, bytes, MPI_BYTE, other, i, world);
    }
    memset(buffer, 0, bytes);
    for (int i = DEPTH; i-- > 0;) {
        MPI_Recv(buffer, bytes, MPI_BYTE, other, i, world, MPI_STATUS_IGNORE);
        CHECK(is_payload(buffer, i, bytes));
    }
}

// Neither a permit nor a probe lets it finish.
static void synchronous_needs_a_receive(int bytes) {
    unsigned char *out = make_payload(rank, bytes);
    MPI_Request send;
    int done;
    MPI_Issend(out, bytes, MPI_BYTE, other, 0, world, &send);
    MPI_Probe(other, 0, world, MPI_STATUS_IGNORE);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, other, 1, NULL, 0, MPI_BYTE, other, 1, world,
                 MPI_STATUS_IGNORE);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(world);
    MPI_Recv(buffer, bytes, MPI_BYTE, other, 0, world, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK(is_payload(buffer, other, bytes));
    free(out);
}

// Each rank marks no more until it has what the other has marked so far.
static void short_partitions_arrive_early(uint64_t *seed) {
    int out[PARTITIONS], in[PARTITIONS] = {0};
    MPI_Request requests[2];
    MPI_Precv_init(in, PARTITIONS, 1, MPI_INT, other, 0, world, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, PARTITIONS, 1, MPI_INT, other, 0, world, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    for (int first = 0, end; first < PARTITIONS; first = end) {
        end = first + 1 + (int)random_below(seed, PARTITIONS - first);
        for (int i = first; i < end; i++)
            out[i] = i + 1;
        MPI_Pready_range(first, end - 1, requests[1]);
        for (int i = first; i < end; i++) {
            for (int arrived = 0; !arrived;)
                MPI_Parrived(requests[0], i, &arrived);
            CHECK_EQ(in[i], i + 1);
        }
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static volatile sig_atomic_t signalled;

static void note_signal(int number) {
    signalled = number;
}

// Messages have always come in pairs, and then one comes alone, whose sender makes no further call.
static void lone_message_leaves(void) {
    int own = getpid(), sender = 0;
    signal(SIGUSR1, note_signal);
    for (int round = 0; round < 50; round++) {
        for (int i = 0; i < 2; i++)
            MPI_Send(&own, 1, MPI_INT, other, 0, world);
        for (int i = 0; i < 2; i++)
            MPI_Recv(&sender, 1, MPI_INT, other, 0, world, MPI_STATUS_IGNORE);
    }
    if (rank == 0) {
        usleep(100); // which ends any burst
        MPI_Send(&own, 1, MPI_INT, other, 0, world);
        while (!signalled)
            usleep(100);
    } else {
        MPI_Recv(&sender, 1, MPI_INT, other, 0, world, MPI_STATUS_IGNORE);
        CHECK(!kill(sender, SIGUSR1));
    }
}

int main(int count, char **words) {
    static const int sizes[] = {0, 8, 32768, 32769, 70000, 200001, MOST_BYTES};
    MPI_Init(&count, &words);
    MPI_Comm_rank(world, &rank);
    other = !rank;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        replace_repeatedly(sizes[i]);
        synchronous_needs_a_receive(sizes[i]);
        overwrite_buffered_sends(sizes[i]);
    }
    exchange_mapped(100001, false);
    exchange_mapped(100001, true);
    lone_message_leaves();
    uint64_t seed = 1;
    for (int round = 0; round < 20; round++)
        short_partitions_arrive_early(&seed);
    return MPI_Finalize();
}
