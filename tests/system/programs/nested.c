// nested STRIDE: checks collectives on the world, reordered so that world rank r has the key
// r * STRIDE modulo the size. Then it shows how they ran, in lines that begin with a word:
//
//     KIND FROM TO    in one call of that kind, one world rank's data was read by another
//     sum HEX         the set of world ranks whose operands some addition brought together
//     shared BYTES    of the host's shared file
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/channel/channel.h"
#include "engine/peer/peer.h"
#include "footprint.h"

enum { MOST_RANKS = 256, LONG = 5000, SET_WORDS = MOST_RANKS / 64 };

static MPI_Comm comm;
static int rank, size, world_rank;

typedef struct {
    int first, last;
} run;

// Does not commute: it joins two runs of ranks only if the second follows the first.
static void join_runs(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    const run *left = in;
    run *right = inout;
    for (int i = 0; i < *count; i++) {
        CHECK_EQ(left[i].last + 1, right[i].first);
        right[i].first = left[i].first;
    }
}

static void check_order(int root) {
    MPI_Op join;
    MPI_Op_create(join_runs, 0, &join);
    run own = {rank, rank}, all = {-1, -1};
    MPI_Reduce(&own, &all, 1, MPI_2INT, join, root, comm);
    CHECK(rank != root || (all.first == 0 && all.last == size - 1));
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_2INT, join, comm);
    CHECK(own.first == 0 && own.last == size - 1);
    MPI_Op_free(&join);
}

static void check_vectors(int count, int root) {
    static long own[LONG], all[LONG];
    long ranks_sum = (long)size * (size - 1) / 2;
    for (int i = 0; i < count; i++)
        all[i] = own[i] = rank + i;
    MPI_Reduce(rank == root ? MPI_IN_PLACE : own, all, count, MPI_LONG, MPI_SUM, root, comm);
    MPI_Bcast(all, count, MPI_LONG, root, comm);
    MPI_Allreduce(MPI_IN_PLACE, own, count, MPI_LONG, MPI_SUM, comm);
    for (int i = 0; i < count; i++)
        CHECK(own[i] == ranks_sum + (long)size * i && all[i] == own[i]);
}

static void check_allgather(void) {
    int all[MOST_RANKS][3];
    MPI_Allgather((int[]){rank, -rank, 7}, 3, MPI_INT, all, 3, MPI_INT, comm);
    for (int other = 0; other < size; other++)
        CHECK(all[other][0] == other && all[other][1] == -other && all[other][2] == 7);
}

// Rank 0 is a leader. Its buffer is too short, which must not harm those for whom it relays.
static void check_short_leader(void) {
    static int data[LONG];
    for (int i = 0; i < LONG; i++)
        data[i] = rank == size - 1 ? i : -1;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int class, error = MPI_Bcast(data, rank ? LONG : 2, MPI_INT, size - 1, comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
    MPI_Error_class(error, &class);
    CHECK_EQ(class, rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    for (int i = 2; i < LONG; i++)
        CHECK_EQ(data[i], rank ? i : -1);
}

// A sum that rounds has the same bits in every call, the first too, and on every rank.
static void check_repeats(void) {
    double own = 1.0 / (3 + rank), first, again, all[MOST_RANKS];
    MPI_Allreduce(&own, &first, 1, MPI_DOUBLE, MPI_SUM, comm);
    for (int call = 0; call < 5; call++) {
        MPI_Allreduce(&own, &again, 1, MPI_DOUBLE, MPI_SUM, comm);
        CHECK(again == first);
    }
    MPI_Allgather(&first, 1, MPI_DOUBLE, all, 1, MPI_DOUBLE, comm);
    for (int other = 0; other < size; other++)
        CHECK(all[other] == first);
}

static void unite_and_print(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)count;
    (void)type;
    const uint64_t *left = in;
    uint64_t *right = inout;
    printf("sum ");
    for (int word = SET_WORDS - 1; word >= 0; word--) {
        right[word] |= left[word];
        printf("%016llx", (unsigned long long)right[word]);
    }
    puts("");
}

static void show_sums(void) {
    uint64_t set[SET_WORDS] = {0};
    set[world_rank / 64] = (uint64_t)1 << world_rank % 64;
    MPI_Datatype type;
    MPI_Op unite;
    MPI_Type_contiguous(SET_WORDS, MPI_UINT64_T, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(unite_and_print, 1, &unite);
    MPI_Allreduce(MPI_IN_PLACE, set, 1, type, unite, comm);
    MPI_Op_free(&unite);
    MPI_Type_free(&type);
}

// Prints the peers that this rank has written for since it was last called, unless `kind` is NULL.
static void show_readers(const char *kind) {
    static uint64_t before[MOST_RANKS];
    for (int peer = 0; peer < size; peer++) {
        uint64_t messages = weft_peers[peer].channel ? weft_peers[peer].channel->messages : 0;
        if (kind && messages != before[peer])
            printf("%s %d %d\n", kind, world_rank, peer);
        before[peer] = messages;
    }
}

static void show_traffic(int root) {
    int own = 0, all[MOST_RANKS];
    show_readers(NULL);
    MPI_Barrier(comm);
    show_readers("barrier");
    MPI_Bcast(&own, 1, MPI_INT, root, comm);
    show_readers("bcast");
    MPI_Reduce(&own, all, 1, MPI_INT, MPI_SUM, root, comm);
    show_readers("reduce");
    MPI_Allreduce(&own, all, 1, MPI_INT, MPI_SUM, comm);
    show_readers("allreduce");
    MPI_Allgather(&own, 1, MPI_INT, all, 1, MPI_INT, comm);
    show_readers("allgather");
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MOST_RANKS);
    MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank * atoi(words[1]) % size, &comm);
    MPI_Comm_rank(comm, &rank);

    check_repeats();
    const int roots[] = {0, size / 2 + 1, size - 1}, counts[] = {1, 100, LONG};
    for (int i = 0; i < 3; i++) {
        check_order(roots[i]);
        check_vectors(counts[i], roots[i]);
        check_allgather();
    }
    if (!getenv("WEFT_HOST")) // between hosts, messages pass an error on
        check_short_leader();
    show_sums();
    show_traffic(size - 3);
    if (world_rank == 0)
        printf("shared %ld\n", measure_footprint().shared_file);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
