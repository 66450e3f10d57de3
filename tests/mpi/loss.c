// A rule about `loss` fires while the network loses packets, and stops when it has recovered.
// ranks: 2
// local: it chooses its own transports
#include <string.h>
#include <weft.h>

#include "faults.h"

enum { BYTES = 2000, MOST_SECONDS = 60 };

static int peer;

// Exchanges a message, and counts the ranks whose rule is firing.
static int exchange(void) {
    static char out[BYTES], in[BYTES];
    const char *filter;
    MPI_Sendrecv(out, BYTES, MPI_BYTE, peer, 0, in, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(!weft_get(MPI_COMM_WORLD, peer, "filter", BYTES, &filter));
    int firing = !strcmp(filter, "checksum");
    MPI_Allreduce(MPI_IN_PLACE, &firing, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return firing;
}

static void exchange_until(int firing) {
    for (double start = MPI_Wtime(); exchange() != firing;)
        CHECK(MPI_Wtime() - start < MOST_SECONDS);
}

static void follow(const char *stack, const char *trouble) {
    CHECK(!weft_comm_set(MPI_COMM_WORLD, stack));
    fault = trouble;
    exchange_until(2);
    fault = "";
    exchange_until(0);
}

int main(void) {
    faults_start();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &peer);
    peer = !peer;
    CHECK(!weft_set("filter = checksum when loss > 1%"));
    CHECK_EQ(exchange(), 0);
    follow("transport = udp", "loss");
    follow("transport = tcp; reliability = retransmit", "reset");
    return MPI_Finalize();
}
