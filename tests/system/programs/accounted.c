// Traffic of known size on three ranks: `messages`, `collective` or `window`.
#include <mpi.h>
#include <string.h>
#include <unistd.h>

static char out[3 << 20], in[3 << 20];

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(words[1], "messages")) {
        usleep(rank ? 0 : 300000);
        for (int i = 0; i < 5 && rank == 0; i++)
            MPI_Send(out, i ? 10 : 1 << 20, MPI_CHAR, 2, 0, MPI_COMM_WORLD);
        for (int i = 0; i < 5 && rank == 2; i++)
            MPI_Recv(in, sizeof in, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(words[1], "collective")) {
        for (int i = 0; i < 100; i++)
            MPI_Alltoall(out, 10000, MPI_CHAR, in, 10000, MPI_CHAR, MPI_COMM_WORLD);
    } else {
        MPI_Win window;
        char *base;
        MPI_Win_allocate(1 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
        MPI_Win_fence(0, window);
        if (rank == 0) {
            MPI_Put(out, 1000000, MPI_CHAR, 1, 0, 1000000, MPI_CHAR, window);
            MPI_Get(in, 1000000, MPI_CHAR, 2, 0, 1000000, MPI_CHAR, window);
        }
        MPI_Win_fence(0, window);
        MPI_Win_free(&window);
    }
    MPI_Finalize();
    return 0;
}
