// What every stack of a channel promises, whatever the network does to it.
// ranks: 3
// env: WEFT_TRANSPORT=tcp
// env: WEFT_TRANSPORT=tcp WEFT_FILTER=compress
// env: WEFT_TRANSPORT=tcp WEFT_RELIABILITY=retransmit FAULT=reset
// env: WEFT_TRANSPORT=tcp WEFT_RELIABILITY=retransmit FAULT=damage WEFT_FILTER=checksum
// env: WEFT_TRANSPORT=tcp WEFT_CLASS=integrity FAULT=damage
// env: WEFT_TRANSPORT=tcp WEFT_CLASS=integrity FAULT=reset
// env: WEFT_TRANSPORT=udp
// env: WEFT_TRANSPORT=udp FAULT=loss
// env: WEFT_TRANSPORT=udp FAULT=damage
// env: WEFT_TRANSPORT=ofi FI_PROVIDER=tcp
// env: WEFT_TRANSPORT=ofi FI_PROVIDER=shm
// env: WEFT_FILTER=checksum
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "faults.h"

enum { MOST = 3 << 20, RANKS = 3 };

static int rank;
static unsigned char *out, *in;

// Odd seeds give bytes that compress, and even ones bytes that do not.
static void fill(unsigned char *bytes, size_t count, uint64_t seed) {
    size_t run = seed % 2 ? 61 : 1;
    for (size_t i = 0; i < count; i++)
        bytes[i] = i % run ? bytes[i - 1] : (unsigned char)random_below(&seed, 256);
}

static void verify(const unsigned char *bytes, size_t count, uint64_t seed) {
    static unsigned char expected[MOST];
    fill(expected, count, seed);
    CHECK(!memcmp(bytes, expected, count));
}

static void everyone_speaks_first(void) {
    MPI_Request requests[RANKS];
    for (int to = 0; to < RANKS; to++)
        MPI_Isend(&rank, 1, MPI_INT, to, 0, MPI_COMM_WORLD, &requests[to]);
    for (int from = 0, heard; from < RANKS; from++) {
        MPI_Recv(&heard, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(heard, from);
    }
    MPI_Waitall(RANKS, requests, MPI_STATUSES_IGNORE);
}

static void pass_round(int bytes) {
    MPI_Status status;
    int count, from = (rank + RANKS - 1) % RANKS;
    fill(out, bytes, bytes + rank);
    in[bytes] = 0x5a;
    MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + 1) % RANKS, 1, in, bytes + 1, MPI_BYTE, from, 1,
                 MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK_EQ(count, bytes);
    CHECK_EQ(in[bytes], 0x5a);
    verify(in, bytes, bytes + from);
}

static void every_size_arrives(void) {
    for (int bytes = 0; bytes <= 17; bytes++)
        pass_round(bytes);
    for (int power = 32; power < MOST; power *= 2)
        for (int bytes = power - 1; bytes <= power + 1; bytes++)
            pass_round(bytes);
}

static void scattered_bytes_arrive(int blocks) {
    enum { BLOCK = 3, STRIDE = 5 };
    MPI_Datatype type;
    MPI_Type_vector(blocks, BLOCK, STRIDE, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    fill(out, blocks * STRIDE, 2);
    memset(in, 0, blocks * STRIDE);
    MPI_Sendrecv(out, 1, type, (rank + 1) % RANKS, 2, in, 1, type, MPI_ANY_SOURCE, 2,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < blocks * STRIDE; i++)
        CHECK_EQ(in[i], i % STRIDE < BLOCK ? out[i] : 0);
    MPI_Type_free(&type);
}

static int flood_bytes(uint64_t *seed) {
    static const int bounds[] = {16, 16, 16, 16, 300, 5000, 5000, 70000};
    return (int)random_below(seed, bounds[random_below(seed, 8)]);
}

// The receivers start late, so that every buffer on the way fills.
static void a_flood_keeps_its_order(void) {
    enum { MESSAGES = 2000 };
    static MPI_Request requests[MESSAGES];
    uint64_t seed = 7;
    fill(out, MOST, 4);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(out + i, flood_bytes(&seed), MPI_BYTE, (rank + 1) % RANKS, i, MPI_COMM_WORLD,
                  &requests[i]);
    usleep(10000 * rank);
    seed = 7;
    for (int i = 0, count; i < MESSAGES; i++) {
        MPI_Status status;
        MPI_Recv(in, MOST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK_EQ(status.MPI_TAG, i);
        CHECK_EQ(count, flood_bytes(&seed));
        CHECK(!memcmp(in, out + i, count));
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
}

// Rank 0 makes no MPI call until rank 1 has all of a burst, and says so by removing a file.
static void nothing_waits_for_the_sender(void) {
    enum { BURST = 100 };
    char path[] = "/tmp/weft-test-XXXXXX";
    if (rank == 0) {
        CHECK(!close(mkstemp(path)));
        for (int i = 0; i < BURST; i++)
            MPI_Send(path, sizeof path, MPI_CHAR, 1, 3, MPI_COMM_WORLD);
        while (!access(path, F_OK))
            usleep(1000);
    } else if (rank == 1) {
        for (int i = 0; i < BURST; i++)
            MPI_Recv(path, sizeof path, MPI_CHAR, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(!unlink(path));
    }
}

int main(void) {
    faults_start();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    out = malloc(MOST);
    in = malloc(MOST);
    everyone_speaks_first();
    nothing_waits_for_the_sender();
    every_size_arrives();
    scattered_bytes_arrive(45000); // eagerly, in parts
    scattered_bytes_arrive(100000);
    a_flood_keeps_its_order();
    MPI_Barrier(MPI_COMM_WORLD);
    nothing_waits_for_the_sender();
    MPI_Finalize();
    faults_finish();
    free(out);
    free(in);
    return 0;
}
