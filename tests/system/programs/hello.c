// Passes a token round the ranks, and prints who each is. With arguments, the last rank goes wrong
// in that way while the others wait for it. With HELLO_DEFERS set, an exit handler finalises.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void go_wrong(const char *way, int status) {
    printf("%d is about to %s\n", getpid(), way);
    if (!strcmp(way, "abort"))
        MPI_Abort(MPI_COMM_WORLD, status);
    if (!strcmp(way, "exit"))
        exit(status);
    if (!strcmp(way, "die"))
        raise(SIGKILL);
    if (!strcmp(way, "hang"))
        pause();
}

static void finalize(void) {
    MPI_Finalize();
}

int main(int count, char **words) {
    int rank, size, length, found, *program, heard = -1;
    char host[MPI_MAX_PROCESSOR_NAME], library[MPI_MAX_LIBRARY_VERSION_STRING];
    int deferred = getenv("HELLO_DEFERS") && !atexit(finalize);
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(host, &length);
    MPI_Get_library_version(library, &length);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &found);
    int status = count > 2 ? (int)strtol(words[2], NULL, 10) : 0;
    if (count > 1 && rank == size - 1)
        go_wrong(words[1], status);

    int source = (rank + size - 1) % size;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &heard, 1, MPI_INT, source, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("%d/%d %s %d %.4s\n", rank, size, host, found ? *program : 0,
           strstr(library, "Weft") ?: library);
    if (!deferred)
        finalize();
    return heard != source ? 1 : rank == size - 1 ? status : 0;
}
