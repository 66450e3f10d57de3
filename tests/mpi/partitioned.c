// ranks: 1 2
// Partitioned communication, with the two ends cut differently, and partitions ready in any order.
#include <stdlib.h>

#include "window.h"

enum { TAG = 5, STARTS = 3 };

static int to, from;

// Elements of three ints: with `gaps`, each int is followed by one that must be left alone.
static MPI_Datatype triple(bool gaps) {
    MPI_Datatype plain, spaced;
    MPI_Type_vector(3, 1, 1 + gaps, MPI_INT, &plain);
    MPI_Type_create_resized(plain, 0, (MPI_Aint)sizeof(int) * 3 * (1 + gaps), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Type_free(&plain);
    return spaced;
}

// The sender's partitions are of ints, so they may split the receiver's elements.
static void exchange(uint64_t *seed) {
    int sent = 1 + (int)random_below(seed, 9), received = 1 + (int)random_below(seed, 9);
    int scale = (int)random_below(seed, random_below(seed, 3) ? 4 : 2000);
    int stride = 1 + (int)random_below(seed, 2);
    sent *= 3;
    int total = sent * received * scale;
    int *out = malloc((total + 1) * sizeof(int)), *in = calloc(2 * total + 1, sizeof(int));
    MPI_Datatype type = triple(stride == 2);
    MPI_Request requests[2];
    MPI_Precv_init(in, received, total / received / 3, type, from, TAG, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, sent, total / sent, MPI_INT, to, TAG, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &requests[1]);
    MPI_Type_free(&type);
    for (int start = 0; start < STARTS; start++) {
        MPI_Startall(2, requests);
        int first = (int)random_below(seed, sent), each = total / sent;
        for (int i = 0; i < sent; i++) {
            int partition = (first + sent - i) % sent;
            for (int j = partition * each; j < (partition + 1) * each; j++)
                out[j] = j + start + 1;
            i % 2 ? MPI_Pready(partition, requests[1])
                  : MPI_Pready_list(1, &partition, requests[1]);
        }
        for (int partition = received; partition-- > 0;) {
            for (int arrived = false; !arrived;)
                MPI_Parrived(requests[0], partition, &arrived);
            for (int j = total / received * partition; j < total / received * (partition + 1); j++)
                CHECK(in[(size_t)j * stride] == j + start + 1 && (stride == 1 || !in[2 * j + 1]));
        }
        MPI_Status statuses[2];
        int count;
        MPI_Waitall(2, requests, statuses);
        MPI_Get_count(&statuses[0], MPI_INT, &count);
        CHECK(count == total && statuses[0].MPI_SOURCE == from && statuses[0].MPI_TAG == TAG);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    free(out);
    free(in);
}

static void pair_up(int *out, int sent, int *in, int received, MPI_Request *requests) {
    MPI_Psend_init(out, sent, 1, MPI_INT, to, TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Precv_init(in, received, 1, MPI_INT, from, TAG, MPI_COMM_WORLD, MPI_INFO_NULL,
                   &requests[0]);
}

// Requests match in the order of their making, even one that is freed unused, and never match an
// ordinary receive. A partition arrives though the next is not ready.
static void matching(void) {
    int out[2] = {1, 2}, in[2] = {0}, flag = false;
    MPI_Request unused[2], requests[2];
    pair_up(out, 1, in, 1, unused);
    MPI_Request_free(&unused[0]);
    MPI_Request_free(&unused[1]);
    pair_up(out, 2, in, 2, requests);
    MPI_Startall(2, requests);
    MPI_Pready(1, requests[1]);
    while (!flag)
        MPI_Parrived(requests[0], 1, &flag);
    MPI_Parrived(requests[0], 0, &flag);
    CHECK(!flag && in[1] == 2);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Pready_range(0, 0, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_EQ(in[0], 1);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void misuse(void) {
    int out[3] = {1, 2, 3}, in[3] = {0}, flag;
    MPI_Request requests[2];
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD,
                               MPI_INFO_NULL, requests),
                MPI_ERR_RANK);
    CHECK_CLASS(
        MPI_Psend_init(in, 1, -1, MPI_INT, to, TAG, MPI_COMM_WORLD, MPI_INFO_NULL, requests),
        MPI_ERR_COUNT);
    pair_up(out, 3, in, 2, requests);
    CHECK_CLASS(MPI_Pready(0, requests[1]), MPI_ERR_REQUEST);
    MPI_Startall(2, requests);
    CHECK_CLASS(MPI_Pready(0, requests[0]), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Parrived(requests[1], 0, &flag), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Parrived(requests[0], 2, &flag), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pready_range(1, 3, requests[1]), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pready_range(1, 0, requests[1]), MPI_ERR_ARG);
    if (STRICT)
        CHECK_CLASS(MPI_Request_free(&requests[1]), MPI_ERR_REQUEST);
    CHECK(!MPI_Pready_range(0, 2, requests[1]));
    CHECK_CLASS(MPI_Pready(1, requests[1]), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(!MPI_Wait(&requests[1], MPI_STATUS_IGNORE) && in[1] == 2 && !in[2]);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

// There are no bytes to count, yet each partition arrives only once the sender's that cover it
// have.
static void empty_partitions(void) {
    MPI_Request send, receive;
    int arrived;
    MPI_Psend_init(NULL, 4, 0, MPI_INT, 0, TAG, MPI_COMM_SELF, MPI_INFO_NULL, &send);
    MPI_Precv_init(NULL, 2, 0, MPI_INT, 0, TAG, MPI_COMM_SELF, MPI_INFO_NULL, &receive);
    for (int round = 0; round < 2; round++) {
        MPI_Start(&receive);
        MPI_Parrived(receive, 0, &arrived);
        CHECK(!arrived);
        MPI_Start(&send);
        MPI_Pready_range(0, 2, send);
        while (!arrived)
            MPI_Parrived(receive, 0, &arrived);
        MPI_Parrived(receive, 1, &arrived);
        CHECK(!arrived);
        MPI_Pready(3, send);
        CHECK(!MPI_Wait(&receive, MPI_STATUS_IGNORE) && !MPI_Wait(&send, MPI_STATUS_IGNORE));
    }
    MPI_Request_free(&send);
    MPI_Request_free(&receive);
    CHECK_CLASS(MPI_Psend_init(NULL, 0, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_INFO_NULL, &send),
                MPI_ERR_ARG);
}

static void with_nobody(void) {
    int ints[2] = {0};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    to = from = MPI_PROC_NULL;
    pair_up(ints, 2, ints, 2, requests);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[1]);
    CHECK(!MPI_Waitall(2, requests, statuses) && statuses[0].MPI_SOURCE == MPI_PROC_NULL);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

int main(void) {
    join_job(MPI_THREAD_SINGLE);
    to = (rank + 1) % ranks;
    from = (rank + ranks - 1) % ranks;
    uint64_t seed = 1;
    for (int trial = 0; trial < 60; trial++)
        exchange(&seed);
    matching();
    misuse();
    empty_partitions();
    with_nobody();
    MPI_Finalize();
    return 0;
}
