// trial_in_move FOLDER: under `protocol = auto`, the first rank begins a trial with a message to
// the last. Once FOLDER/parked says that the last is being moved, it ends the trial with messages
// to the second, sends to the last again, and makes FOLDER/sent. It runs until FOLDER/stop exists.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { SENDER, PARTNER, MOVER };
enum { MORE, LAST };
enum { BYTES = 16 << 10, TRIAL_MESSAGES = 500 };
static const double TRIAL_SECONDS = 1;

static char message[BYTES];

static void await_file(const char *name) {
    while (access(name, F_OK)) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

static void end_trial(void) {
    double end = MPI_Wtime() + TRIAL_SECONDS;
    for (int sent = 0; sent < TRIAL_MESSAGES || MPI_Wtime() < end; sent++) {
        MPI_Ssend(message, BYTES, MPI_BYTE, PARTNER, MORE, MPI_COMM_WORLD);
        usleep(500);
    }
    MPI_Send(message, BYTES, MPI_BYTE, PARTNER, LAST, MPI_COMM_WORLD);
}

static void send_all(void) {
    memset(message, 'w', BYTES);
    MPI_Ssend(message, BYTES, MPI_BYTE, MOVER, MORE, MPI_COMM_WORLD);
    puts("running");
    fflush(stdout);
    await_file("parked");
    end_trial();
    MPI_Request request;
    MPI_Isend(message, BYTES, MPI_BYTE, MOVER, LAST, MPI_COMM_WORLD, &request);
    FILE *mark = fopen("sent", "w");
    CHECK(mark);
    fclose(mark);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive_all(void) {
    MPI_Status status;
    do {
        memset(message, 0, BYTES);
        MPI_Recv(message, BYTES, MPI_BYTE, SENDER, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        CHECK_EQ(message[BYTES - 1], 'w');
    } while (status.MPI_TAG != LAST);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    CHECK(!chdir(argv[1]));
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == SENDER)
        send_all();
    else
        receive_all();
    await_file("stop");
    return MPI_Finalize();
}
