// steering CASE...: what a change costs, and what a class of service does, between two ranks.
//
//   --floor     not a case: measures the floor (measure.h) beside those that follow
//   RULE:RULE   a round trip of 8 bytes with a change before it, taking the two rules in turn
//   trip        the round trip alone
//   wake        a round trip to a rank that has waited for 10 ms
//   sparse      a round trip of 128 KiB of doubles, of which one in ten is not zero
#include <weft.h>

#include "measure.h"

enum { BLOCK = 1 << 14, WAKES = 31 };

static double block[BLOCK];
static const char *rules[2];

static void trip(int doubles) {
    if (rank == 0)
        MPI_Send(block, doubles, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(block, doubles, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(block, doubles, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

static void change_and_trip(int doubles) {
    static int turn;
    if (rank == 0 && weft_set(rules[turn ^= 1]))
        MPI_Abort(MPI_COMM_WORLD, 1);
    trip(doubles);
}

static void measure_waking(void) {
    double seconds[WAKES];
    for (int i = 0; i < WAKES; i++) {
        for (double end = MPI_Wtime() + 0.01; rank == 0 && MPI_Wtime() < end;)
            continue;
        double start = MPI_Wtime();
        trip(1);
        seconds[i] = MPI_Wtime() - start;
    }
    qsort(seconds, WAKES, sizeof *seconds, compare_doubles);
    if (rank == 0)
        printf("wake %.5g 0 0\n", seconds[WAKES / 2] * 1e6);
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 0; i < BLOCK; i++)
        block[i] = drand48() < 0.1 ? drand48() : 0;
    for (int i = 1; i < count; i++) {
        char *copy = strdup(words[i]), *second = copy;
        rules[0] = strsep(&second, ":");
        rules[1] = second;
        if (!strcmp(words[i], "--floor"))
            start_floor("/dev/shm");
        else if (second)
            measure(words[i], change_and_trip, 1, 1);
        else if (!strcmp(words[i], "wake"))
            measure_waking();
        else
            measure(words[i], trip, strcmp(words[i], "trip") ? BLOCK : 1, 1);
        free(copy);
    }
    stop_floor();
    MPI_Finalize();
    return 0;
}
