// Prints its world, for ranks and for their relatives.
//
//   family COMMAND   rank 0 also runs the shell command, once before MPI_Finalize and once after
//   family           with FAMILY_TRACER set, it prints which process it lets trace it
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// Takes the place of the C library's, since few kernels here have Yama.
int prctl(int option, ...) {
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (int i = 0; i < 4; i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option == PR_SET_PTRACER && getenv("FAMILY_TRACER"))
        printf("tracer %lu\n", words[0]);
    return (int)syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
}

static int run(const char *command) {
    fflush(stdout);
    return command ? system(command) != 0 : 0; // NOLINT(cert-env33-c): as users' programs do
}

int main(int count, char **words) {
    int rank, size;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("%d/%d\n", rank, size);
    const char *command = rank == 0 ? words[1] : NULL;
    int failures = run(command);
    MPI_Finalize();
    return failures + run(command);
}
