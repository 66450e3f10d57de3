// Seeded batches in every form, with patterns that repeat, alternate and change. Whatever the
// schedule, all must arrive whole and in order. tests/system/test_batches.py runs it across hosts.
// ranks: 1 3
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#include "payload.h"

enum { MOST_RANKS = 8, LARGEST = 300000, ROUNDS = 36 };

typedef enum {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    IN_PLACE,
    NEIGHBOURS,
    ISEND,
    STARTALL,
    FORMS
} form;

typedef struct {
    unsigned char *bytes;
    int counts[MOST_RANKS], offsets[MOST_RANKS];
} side;

static int rank, size, ranks[MOST_RANKS];

// Nothing, small, eager and rendezvous all occur. The same in both directions if `mutual`.
static int bytes_between(int pattern, int from, int to, int mutual) {
    static const int limits[] = {1, 100, 9000, 9000, 20000, 20000, 40000, LARGEST};
    int pair = mutual && from > to ? to * MOST_RANKS + from : from * MOST_RANKS + to;
    uint64_t seed = (uint64_t)pattern * 1000 + (uint64_t)pair;
    random_below(&seed, 1);
    return (int)random_below(&seed, (uint64_t)limits[random_below(&seed, 8)]);
}

static uint64_t key_of(int round, int from, int to) {
    return (uint64_t)round << 16 | (uint64_t)from << 8 | (uint64_t)to;
}

static side make_side(int pattern, int receives, int mutual) {
    side made = {.bytes = calloc(MOST_RANKS, LARGEST)};
    for (int peer = 0; peer < size; peer++) {
        made.counts[peer] =
            bytes_between(pattern, receives ? peer : rank, receives ? rank : peer, mutual);
        made.offsets[peer] = peer * LARGEST;
    }
    return made;
}

// Each block goes as two messages with one tag, the second tiny, so that any overtaking shows.
static void exchange_messages(const side *out, const side *in, int persistent, MPI_Comm comm) {
    MPI_Request requests[4 * MOST_RANKS];
    int count = 0;
    for (int receives = 0; receives < 2; receives++) {
        for (int i = 0; i < 2 * size; i++) {
            const side *own = receives ? in : out;
            int peer = i % size, first = own->counts[peer] / 16 * 16;
            unsigned char *start = own->bytes + own->offsets[peer] + (i < size ? 0 : first);
            int bytes = i < size ? first : own->counts[peer] - first;
            if (receives)
                (persistent ? MPI_Recv_init : MPI_Irecv)(start, bytes, MPI_BYTE, peer, 0, comm,
                                                         &requests[count++]);
            else
                (persistent ? MPI_Send_init : MPI_Isend)(start, bytes, MPI_BYTE, peer, 0, comm,
                                                         &requests[count++]);
        }
    }
    if (persistent)
        MPI_Startall(count, requests);
    if (rank == 1)
        usleep(2000);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    while (persistent && count)
        MPI_Request_free(&requests[--count]);
}

#define BLOCKS(own) (own).bytes, (own).counts, (own).offsets, MPI_BYTE

static void exchange(form how, side out, side in, MPI_Comm comm) {
    MPI_Request request;
    if (how == BLOCKING) {
        MPI_Alltoallv(BLOCKS(out), BLOCKS(in), comm);
    } else if (how == NONBLOCKING) {
        MPI_Ialltoallv(BLOCKS(out), BLOCKS(in), comm, &request);
        MPI_Barrier(comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (how == PERSISTENT) {
        MPI_Alltoallv_init(BLOCKS(out), BLOCKS(in), comm, MPI_INFO_NULL, &request);
        for (int start = 0; start < 2; start++) {
            memset(in.bytes, 0, (size_t)size * LARGEST);
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        MPI_Request_free(&request);
    } else if (how == IN_PLACE) {
        memcpy(in.bytes, out.bytes, (size_t)size * LARGEST);
        MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_BYTE, BLOCKS(in), comm);
    } else if (how == NEIGHBOURS) {
        MPI_Neighbor_alltoallv(BLOCKS(out), BLOCKS(in), comm);
    } else {
        exchange_messages(&out, &in, how == STARTALL, comm);
    }
}

static void check_batch(int round, int pattern, form how, MPI_Comm comm) {
    side out = make_side(pattern, 0, how == IN_PLACE), in = make_side(pattern, 1, how == IN_PLACE);
    for (int peer = 0; peer < size; peer++) {
        for (int i = 0; i < out.counts[peer]; i++)
            out.bytes[out.offsets[peer] + i] = payload_byte(key_of(round, rank, peer), (size_t)i);
    }
    exchange(how, out, in, comm);
    for (int peer = 0; peer < size; peer++)
        CHECK(is_payload(in.bytes + in.offsets[peer], key_of(round, peer, rank),
                         (size_t)in.counts[peer]));
    free(out.bytes);
    free(in.bytes);
}

static void strided_blocks_arrive(void) {
    enum { COUNT = 3000 };
    static int out[MOST_RANKS][COUNT][2], in[MOST_RANKS][COUNT];
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int i = 0; i < size * COUNT; i++)
        out[i / COUNT][i % COUNT][0] = i * MOST_RANKS + rank;
    MPI_Alltoall(out, COUNT, spaced, in, COUNT, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < size * COUNT; i++)
        CHECK_EQ(in[i / COUNT][i % COUNT], (rank * COUNT + i % COUNT) * MOST_RANKS + i / COUNT);
    MPI_Type_free(&spaced);
}

// A program that relies on eager sends being buffered must not find that a schedule has ended that.
static void eager_sends_need_no_receive(void) {
    static char out[12000], in[sizeof out];
    MPI_Send(out, sizeof out, MPI_BYTE, (rank + 1) % size, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Recv(in, sizeof in, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void sends_can_be_cancelled(void) {
    static char out[LARGEST], in[12000];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int cancelled;
    MPI_Isend(out, sizeof in, MPI_BYTE, (rank + 1) % size, 1, MPI_COMM_WORLD, &requests[0]);
    MPI_Issend(out, LARGEST, MPI_BYTE, (rank + 1) % size, 2, MPI_COMM_WORLD, &requests[1]);
    MPI_Cancel(&requests[1]);
    MPI_Irecv(in, sizeof in, MPI_BYTE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[2]);
    MPI_Waitall(3, requests, statuses);
    MPI_Test_cancelled(&statuses[1], &cancelled);
    CHECK(cancelled);
}

static MPI_Comm complete_graph(void) {
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, size, ranks, MPI_UNWEIGHTED, size, ranks,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    return graph;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MOST_RANKS);
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    if (!getenv("WEFT_PROTOCOL"))
        eager_sends_need_no_receive();
    sends_can_be_cancelled();
    strided_blocks_arrive();
    uint64_t seed = 1;
    MPI_Comm comm = complete_graph();
    for (int round = 0; round < ROUNDS; round++) {
        int pattern = random_below(&seed, 3) ? (int)random_below(&seed, 2) : round;
        check_batch(round, pattern, (form)(round % FORMS), comm);
        // Notes about it may still be on their way.
        if (round % 15 == 14) {
            MPI_Comm_free(&comm);
            comm = complete_graph();
        }
    }
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
