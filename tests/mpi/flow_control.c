// ranks: 2
// A sender that runs far ahead leaves the receiver holding a bounded payload, and is not stopped.
#include <mpi.h>
#include <stdlib.h>

#include "base/list.h"
#include "engine/p2p/match.h"
#include "engine/p2p/message.h"
#include "payload.h"

enum { MESSAGES = 4000, BYTES = 4000, WINDOW = 4 << 20, LAST = MESSAGES };

static size_t payload_held(void) {
    size_t held = 0;
    weft_list_each_of (const weft_message, message, &weft_unexpected.entries, entry.node)
        held += message->protocol ? 0 : message->bytes;
    return held;
}

static void send_all(void) {
    static MPI_Request sends[MESSAGES];
    unsigned char *payload = make_payload(1, BYTES);
    for (int tag = 0; tag < MESSAGES; tag++)
        MPI_Isend(payload, BYTES, MPI_BYTE, 1, tag, MPI_COMM_WORLD, &sends[tag]);
    MPI_Send(payload, BYTES, MPI_BYTE, 1, LAST, MPI_COMM_WORLD);
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    free(payload);
}

static void receive_in_reverse(void) {
    unsigned char payload[BYTES];
    for (int tag = LAST; tag >= 0; tag--) {
        MPI_Recv(payload, BYTES, MPI_BYTE, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(is_payload(payload, 1, BYTES));
        if (tag == LAST)
            CHECK(payload_held() <= WINDOW && payload_held() > WINDOW / 2);
    }
}

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    // The second round finds that the credit has come back.
    for (int round = 0; round < 2 && rank < 2; round++) {
        if (rank == 0)
            send_all();
        else
            receive_in_reverse();
        MPI_Sendrecv(NULL, 0, MPI_BYTE, !rank, LAST + 1, NULL, 0, MPI_BYTE, !rank, LAST + 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
