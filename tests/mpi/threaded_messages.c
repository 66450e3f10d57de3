// ranks: 1 2
// Threads exchange messages at once, and wake one another from sleeping waits.
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

#include "payload.h"

enum { THREADS = 4, ROUNDS = 200, SIZE_BITS = 17, NAP_US = 30000 };

static int rank, ranks;

static void *exchange(void *argument) {
    int tag = (int)(intptr_t)argument;
    uint64_t seed = (uint64_t)tag + 1;
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = (int)random_size(&seed, SIZE_BITS);
        unsigned char *out = make_payload(seed, bytes), *in = malloc(bytes + 1);
        MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + 1) % ranks, tag, in, bytes, MPI_BYTE,
                     MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(is_payload(in, seed, bytes));
        free(out);
        free(in);
    }
    return NULL;
}

static void *receive_from_self(void *argument) {
    int tag = (int)(intptr_t)argument, value;
    MPI_Recv(&value, 1, MPI_INT, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK_EQ(value, tag);
    return NULL;
}

static void *wait_for(void *request) {
    CHECK_EQ(MPI_Wait(request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    return NULL;
}

static void start_all(pthread_t *threads, void *(*work)(void *)) {
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
}

int main(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    pthread_t threads[THREADS];
    start_all(threads, exchange);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    start_all(threads, receive_from_self);
    for (int tag = THREADS - 1; tag >= 0; tag--) {
        usleep(NAP_US);
        MPI_Ssend(&tag, 1, MPI_INT, 0, tag, MPI_COMM_SELF);
        pthread_join(threads[tag], NULL);
    }

    MPI_Request request, copy;
    MPI_Grequest_start(NULL, NULL, NULL, NULL, &request);
    copy = request;
    CHECK(!pthread_create(threads, NULL, wait_for, &request));
    usleep(NAP_US);
    MPI_Grequest_complete(copy);
    pthread_join(threads[0], NULL);
    CHECK(request == MPI_REQUEST_NULL);
    MPI_Finalize();
    return 0;
}
