// Does what its arguments say, in order, on every rank:
//
//   ring      passes a number to the next rank
//   everyone  passes one to every rank
//   sizes     passes it checked messages of up to a megabyte, all at once
//   window    puts blocks of such sizes into its memory, and gets them back
//   flood     sends the next rank more than sockets hold; a later `drain` receives it
//   say       prints a line with the rank and its process id
//   await=F   computes until the file F exists
//   sleep=S   computes for S seconds
//   stop      stops, as under a debugger, until SIGCONT
//   hang      waits for a message that never comes
//
// With a rank in front, as in 1:sleep=2, the others skip the step.
#include <mpi.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "payload.h"

enum { FLOOD = 4000, FLOOD_BYTES = 8000, SIZES = 41, MOST = 1 << 20 };

static int rank, size, next, previous;
static MPI_Request requests[FLOOD];
static char payload[FLOOD_BYTES];

static void pass(int distance) {
    int heard, from = (rank + size - distance) % size;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + distance) % size, 0, &heard, 1, MPI_INT, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(heard, from);
}

static int size_of(int i) {
    return (1 << i / 2) + i % 2 * i;
}

static void pass_every_size(void) {
    static unsigned char *out[SIZES], in[MOST];
    for (int i = 0; i < SIZES; i++) {
        out[i] = make_payload(rank + i, size_of(i));
        MPI_Isend(out[i], size_of(i), MPI_BYTE, next, 3, MPI_COMM_WORLD, &requests[i]);
    }
    for (int i = 0; i < SIZES; i++) {
        MPI_Recv(in, MOST, MPI_BYTE, previous, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(is_payload(in, previous + i, size_of(i)));
    }
    MPI_Waitall(SIZES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < SIZES; i++)
        free(out[i]);
}

static void put_and_get(void) {
    static unsigned char memory[MOST], in[MOST];
    MPI_Win window;
    MPI_Win_create(memory, MOST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    for (int i = 0; i < SIZES; i++) {
        int bytes = size_of(i);
        unsigned char *out = make_payload(rank + i, bytes);
        MPI_Put(out, bytes, MPI_BYTE, next, 0, bytes, MPI_BYTE, window);
        MPI_Win_flush(next, window);
        MPI_Get(in, bytes, MPI_BYTE, next, 0, bytes, MPI_BYTE, window);
        MPI_Win_flush(next, window);
        CHECK(is_payload(in, rank + i, bytes));
        free(out);
    }
    MPI_Win_unlock(next, window);
    MPI_Win_free(&window);
    CHECK(is_payload(memory, previous + SIZES - 1, MOST));
}

static void step(const char *what) {
    if (!strcmp(what, "ring")) {
        pass(1);
    } else if (!strcmp(what, "everyone")) {
        for (int distance = 1; distance < size; distance++)
            pass(distance);
    } else if (!strcmp(what, "sizes")) {
        pass_every_size();
    } else if (!strcmp(what, "window")) {
        put_and_get();
    } else if (!strcmp(what, "flood")) {
        for (int i = 0; i < FLOOD; i++)
            MPI_Isend(payload, FLOOD_BYTES, MPI_CHAR, next, 1, MPI_COMM_WORLD, &requests[i]);
    } else if (!strcmp(what, "drain")) {
        static char received[FLOOD_BYTES];
        for (int i = 0; i < FLOOD; i++)
            MPI_Recv(received, FLOOD_BYTES, MPI_CHAR, previous, 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Waitall(FLOOD, requests, MPI_STATUSES_IGNORE);
    } else if (!strcmp(what, "say")) {
        printf("%d %d\n", rank, getpid());
        fflush(stdout);
    } else if (!strcmp(what, "stop")) {
        raise(SIGSTOP);
    } else if (!strncmp(what, "await=", 6)) {
        while (access(what + 6, F_OK))
            usleep(5000);
    } else if (!strncmp(what, "sleep=", 6)) {
        usleep((useconds_t)(strtod(what + 6, NULL) * 1e6));
    } else {
        CHECK(!strcmp(what, "hang"));
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int count, char **words) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    for (int i = 1; i < count; i++) {
        char *rest;
        long who = strtol(words[i], &rest, 10);
        if (rest == words[i] || who == rank)
            step(rest + (rest != words[i]));
    }
    MPI_Finalize();
    return 0;
}
