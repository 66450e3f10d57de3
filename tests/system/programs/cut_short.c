// cut_short HOW: each rank sends ten messages of 1,000 bytes to the next. The last rank then ends
// the job by `abort`, `crash`, `kill` or `exit`, or with `wait` prints a line. With `talk` the
// ranks print that line and go on making MPI calls.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **words) {
    static char out[1000], in[1000];
    int rank, size, flag;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (chdir("/"))
        return 1;
    for (int i = 0; i < 10; i++)
        MPI_Sendrecv(out, sizeof out, MPI_CHAR, (rank + 1) % size, 0, in, sizeof in, MPI_CHAR,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
        if (!strcmp(words[1], "abort"))
            MPI_Abort(MPI_COMM_WORLD, 3);
        if (!strcmp(words[1], "crash"))
            abort();
        if (!strcmp(words[1], "kill"))
            raise(SIGKILL);
        if (!strcmp(words[1], "exit"))
            exit(0);
        puts("sent");
        fflush(stdout);
    }
    for (;;) {
        if (!strcmp(words[1], "talk"))
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        usleep(10000);
    }
}
