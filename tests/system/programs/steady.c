// steady FOLDER: passes checked messages, broadcasts and sums until FOLDER/stop exists. While
// FOLDER/pause exists, rank 0 makes no MPI call. It prints a line as it starts and as it pauses.
#include <mpi.h>
#include <unistd.h>

#include "payload.h"

enum { BYTES = 100000 };

int main(int count, char **words) {
    int rank, size, stop = 0;
    CHECK(count == 2 && !chdir(words[1]));
    setlinebuf(stdout);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    static unsigned char in[BYTES];
    for (int round = 0; !stop; round++) {
        int bytes = round % 2 ? BYTES : 8;
        unsigned char *out = make_payload(round, bytes);
        for (int distance = 1; distance < size; distance++) {
            MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + distance) % size, 0, in, BYTES, MPI_BYTE,
                         (rank + size - distance) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(is_payload(in, round, bytes));
        }
        in[0]++;
        in[bytes - 1]++;
        MPI_Bcast(rank == round % size ? out : in, bytes, MPI_BYTE, round % size, MPI_COMM_WORLD);
        CHECK(rank == round % size || is_payload(in, round, bytes));
        free(out);

        if (!rank && !round)
            puts("running");
        usleep(2000);
        for (int waits = 0; !rank && !access("pause", F_OK); waits++) {
            if (!waits)
                puts("paused");
            usleep(2000);
        }
        MPI_Allreduce(&(int){!access("stop", F_OK)}, &stop, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
