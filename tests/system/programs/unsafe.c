// unsafe MESSAGES BYTES [polls]: sends that many messages before any is received, which relies on
// buffering. The ranks send to each other; or rank 0 polls for the last of rank 1's messages.
#include <mpi.h>
#include <stdlib.h>

enum { DATA = 1, LAST };

int main(int count, char **words) {
    int messages = atoi(words[1]), bytes = atoi(words[2]), polls = count > 3, rank;
    char *data = calloc(1, (size_t)bytes + 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!polls || rank == 1) {
        for (int i = 0; i <= messages; i++)
            MPI_Send(data, bytes, MPI_BYTE, !rank, i < messages ? DATA : LAST, MPI_COMM_WORLD);
    }
    if (!polls || rank == 0) {
        for (int found = !polls; !found;)
            MPI_Iprobe(!rank, LAST, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        for (int i = 0; i <= messages; i++)
            MPI_Recv(data, bytes, MPI_BYTE, !rank, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    free(data);
    return MPI_Finalize();
}
