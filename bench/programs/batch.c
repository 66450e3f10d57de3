// batch REPETITIONS FORM:FILE... times batches, each given as a square matrix of bytes, and prints
// a line of seconds for each: its first repetition, and then all the others. A repetition lasts
// from the first rank's start to the last one's end, so all ranks must share a clock, as a
// testbed's do.
//
// FORM is alltoallv, isend, startall, or overlap: isend with a pause before MPI_Waitall.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_RANKS = 64, PAUSE_MICROSECONDS = 100000 };

typedef struct {
    char *bytes;
    int counts[MOST_RANKS], offsets[MOST_RANKS];
} side;

static int rank, size;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void make_room(side *own) {
    int total = 0;
    for (int peer = 0; peer < size; peer++) {
        own->offsets[peer] = total;
        total += own->counts[peer];
    }
    own->bytes = calloc((size_t)total + 1, 1);
}

static void read_matrix(const char *path, side *out, side *in) {
    FILE *file = fopen(path, "r");
    char word[16];
    for (int cell = 0; cell < size * size; cell++) {
        if (!file || fscanf(file, "%15s", word) != 1)
            exit(2);
        int bytes = (int)strtol(word, NULL, 10);
        if (cell / size == rank)
            out->counts[cell % size] = bytes;
        if (cell % size == rank)
            in->counts[cell / size] = bytes;
    }
    fclose(file);
    make_room(out);
    make_room(in);
}

static int post(const side *out, const side *in, int persistent, MPI_Request *requests) {
    int count = 0;
    for (int distance = 1; distance < size; distance++) {
        int from = (rank + size - distance) % size;
        if (in->counts[from])
            (persistent ? MPI_Recv_init : MPI_Irecv)(in->bytes + in->offsets[from],
                                                     in->counts[from], MPI_BYTE, from, 0,
                                                     MPI_COMM_WORLD, &requests[count++]);
    }
    for (int distance = 1; distance < size; distance++) {
        int to = (rank + distance) % size;
        if (out->counts[to])
            (persistent ? MPI_Send_init : MPI_Isend)(out->bytes + out->offsets[to], out->counts[to],
                                                     MPI_BYTE, to, 0, MPI_COMM_WORLD,
                                                     &requests[count++]);
    }
    return count;
}

static void exchange(const char *form, const side *out, const side *in) {
    if (!strcmp(form, "alltoallv")) {
        MPI_Alltoallv(out->bytes, out->counts, out->offsets, MPI_BYTE, in->bytes, in->counts,
                      in->offsets, MPI_BYTE, MPI_COMM_WORLD);
        return;
    }
    MPI_Request requests[2 * MOST_RANKS];
    MPI_Status statuses[2 * MOST_RANKS];
    int persistent = !strcmp(form, "startall"), count = post(out, in, persistent, requests);
    if (persistent)
        MPI_Startall(count, requests);
    if (!strcmp(form, "overlap"))
        usleep(PAUSE_MICROSECONDS);
    MPI_Waitall(count, requests, statuses);
    while (persistent && count)
        MPI_Request_free(&requests[--count]);
}

static void time_case(char *name, int repetitions) {
    side out = {0}, in = {0};
    const char *form = strsep(&name, ":");
    read_matrix(name, &out, &in);
    for (int i = 0; i < repetitions; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double own[2] = {-now()}, all[2];
        exchange(form, &out, &in);
        own[1] = now();
        MPI_Allreduce(own, all, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (!rank)
            printf("%.9f%c", all[0] + all[1], i + 1 < repetitions ? ' ' : '\n');
    }
    free(out.bytes);
    free(in.bytes);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > MOST_RANKS || argc < 2)
        return 2;
    // Makes every connection, which is no part of a batch's time.
    static char word[MOST_RANKS];
    for (int distance = 1; distance < size; distance++)
        MPI_Sendrecv_replace(word, 1, MPI_BYTE, (rank + distance) % size, 0,
                             (rank + size - distance) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 2; i < argc; i++)
        time_case(argv[i], (int)strtol(argv[1], NULL, 10));
    return MPI_Finalize();
}
