// ranks: 128
// local: it is large
// Ranks that never talk take no credit from those that do.
#include <mpi.h>

#include "check.h"
#include "engine/channel/channel.h"

// More than an equal share of a receiver's budget, and less than the window of a small job.
enum { MESSAGES = 3000, BYTES = 1000, LAST = 1 };

int main(void) {
    static char buffer[BYTES];
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) {
        for (int i = 0; i < MESSAGES; i++)
            MPI_Send(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        MPI_Send(NULL, 0, MPI_BYTE, 0, LAST, MPI_COMM_WORLD);
    }
    if (rank == 0) {
        for (int arrived = 0; !arrived;)
            MPI_Iprobe(1, LAST, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
        CHECK_EQ(weft_channel_shortage(weft_channel_to(1))->loan.lent, 0);
        for (int i = 0; i <= MESSAGES; i++)
            MPI_Recv(buffer, BYTES, MPI_BYTE, 1, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
