// move_in_batch HOST. Rank 1 moves there while its meter holds two long messages for rank 0, and
// then sends short ones. All must arrive whole and in order.
#include <mpi.h>
#include <weft.h>

#include "payload.h"

enum { LONG_ONES = 2, MESSAGES = 12, LONG_BYTES = 40000 };

static int bytes_of(int message) {
    return message < LONG_ONES ? LONG_BYTES : 8;
}

static void send_all(const char *host) {
    unsigned char *sent[MESSAGES];
    MPI_Request requests[MESSAGES];
    for (int i = 0, done; i < MESSAGES; i++) {
        if (i == LONG_ONES)
            CHECK_EQ(weft_migrate(1, &(int){1}, host, 0), MPI_SUCCESS);
        sent[i] = make_payload(i, bytes_of(i));
        MPI_Isend(sent[i], bytes_of(i), MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
        if (i >= LONG_ONES)
            MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++)
        free(sent[i]);
}

static void receive_all(void) {
    static unsigned char received[LONG_BYTES];
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Recv(received, LONG_BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(is_payload(received, i, bytes_of(i)));
    }
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        send_all(argv[1]);
    else if (rank == 0)
        receive_all();
    return MPI_Finalize();
}
