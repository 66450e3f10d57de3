// Opens the library that it is given, and prints the smallest stack with which a thread starts.
#include <dlfcn.h>
#include <limits.h>
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>

#include "check.h"

static void *nothing(void *argument) {
    return argument;
}

static bool starts_with(size_t stack) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(!pthread_attr_setstacksize(&attributes, stack));
    return !pthread_create(&thread, &attributes, nothing, NULL) && !pthread_join(thread, NULL);
}

int main(int count, char **words) {
    MPI_Init(NULL, NULL);
    CHECK(count == 2 && dlopen(words[1], RTLD_NOW));
    size_t stack = PTHREAD_STACK_MIN;
    while (!starts_with(stack))
        stack += 1024;
    printf("%zu\n", stack);
    return MPI_Finalize();
}
