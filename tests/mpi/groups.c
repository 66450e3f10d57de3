// Groups against lists of world ranks, and the handles of freed objects.
// ranks: 1 7
#include "outcome.h"

enum { MOST = 16 };

typedef struct {
    int size, ranks[MOST];
} list;

static MPI_Group world;
static int size;

static int place(const list *members, int rank) {
    for (int index = 0; index < members->size; index++)
        if (members->ranks[index] == rank)
            return index;
    return MPI_UNDEFINED;
}

static list random_list(uint64_t *seed) {
    list members = {0};
    for (int tries = (int)random_below(seed, 2 * size); tries; tries--) {
        int rank = (int)random_below(seed, size);
        if (place(&members, rank) == MPI_UNDEFINED)
            members.ranks[members.size++] = rank;
    }
    return members;
}

static list filter(list start, const list *from, const list *other, int inside) {
    for (int index = 0; index < from->size; index++)
        if ((place(other, from->ranks[index]) != MPI_UNDEFINED) == inside)
            start.ranks[start.size++] = from->ranks[index];
    return start;
}

static void expect(MPI_Group group, list members) {
    int value;
    CHECK_OK(MPI_Group_size(group, &value));
    CHECK_EQ(value, members.size);
    CHECK_EQ(group == MPI_GROUP_EMPTY, members.size == 0);
    CHECK_OK(MPI_Group_rank(group, &value));
    CHECK_EQ(value, place(&members, rank_in(MPI_COMM_WORLD)));
    for (int rank = 0; rank < size; rank++) {
        CHECK_OK(MPI_Group_translate_ranks(world, 1, &rank, group, &value));
        CHECK_EQ(value, place(&members, rank));
    }
    CHECK_OK(MPI_Group_free(&group));
    CHECK(group == MPI_GROUP_NULL);
}

static void test_algebra(uint64_t *seed) {
    list a = random_list(seed), b = random_list(seed), all = {0}, none = {0};
    MPI_Group first, second, made;
    for (; all.size < size; all.size++)
        all.ranks[all.size] = all.size;
    CHECK_OK(MPI_Group_incl(world, a.size, a.ranks, &first));
    CHECK_OK(MPI_Group_incl(world, b.size, b.ranks, &second));
    CHECK_OK(MPI_Group_union(first, second, &made));
    expect(made, filter(a, &b, &a, 0));
    CHECK_OK(MPI_Group_intersection(first, second, &made));
    expect(made, filter(none, &a, &b, 1));
    CHECK_OK(MPI_Group_difference(first, second, &made));
    expect(made, filter(none, &a, &b, 0));
    CHECK_OK(MPI_Group_excl(world, a.size, a.ranks, &made));
    expect(made, filter(none, &all, &a, 0));

    int result, same = a.size == b.size && !filter(none, &a, &b, 0).size;
    CHECK_OK(MPI_Group_compare(first, second, &result));
    CHECK_EQ(result, !same ? MPI_UNEQUAL : memcmp(&a, &b, sizeof a) ? MPI_SIMILAR : MPI_IDENT);
    expect(first, a);
    expect(second, b);

    int range[1][3] = {{size - 1, 0, -1 - (int)random_below(seed, 3)}};
    list stepped = {0};
    for (int rank = size - 1; rank >= 0; rank += range[0][2])
        stepped.ranks[stepped.size++] = rank;
    CHECK_OK(MPI_Group_range_incl(world, 1, range, &made));
    expect(made, stepped);
    CHECK_OK(MPI_Group_range_excl(world, 1, range, &made));
    expect(made, filter(none, &all, &stepped, 0));
}

static void test_bad_arguments(void) {
    MPI_Group made;
    int value;
    CHECK_FAILS(MPI_Group_incl(world, 1, &size, &made), RANK);
    CHECK_FAILS(MPI_Group_excl(world, 2, ((int[]){0, 0}), &made), RANK);
    CHECK_FAILS(MPI_Group_incl(world, -1, &size, &made), ARG);
    CHECK_FAILS(MPI_Group_incl(world, 1, NULL, &made), ARG);
    CHECK_FAILS(MPI_Group_range_incl(world, 1, ((int[][3]){{0, 0, 0}}), &made), ARG);
    CHECK_FAILS(MPI_Group_range_incl(world, 1, ((int[][3]){{0, INT32_MAX, 1}}), &made), RANK);
    CHECK_FAILS(MPI_Group_size(MPI_GROUP_NULL, &value), GROUP);
    CHECK_FAILS(MPI_Group_size(MPI_Group_fromint(MPI_Comm_toint(MPI_COMM_WORLD)), &value), GROUP);
    CHECK_OK(MPI_Group_translate_ranks(world, 1, &(int){MPI_PROC_NULL}, world, &value));
    CHECK_EQ(value, MPI_PROC_NULL);
}

// Freed handles stay stale while the table grows and their slots are used again.
static void test_stale_handles(uint64_t *seed) {
    enum { HELD = 3000 };
    static MPI_Group live[HELD], stale[HELD];
    MPI_Group world;
    int value;
    CHECK_OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    for (int turn = 0; turn < 8 * HELD; turn++) {
        int index = turn < HELD ? turn : (int)random_below(seed, HELD);
        stale[index] = turn < HELD ? MPI_GROUP_NULL : live[index];
        if (turn >= HELD)
            CHECK_OK(MPI_Group_free(&live[index]));
        CHECK_OK(MPI_Group_range_incl(world, 1, (int[][3]){{0, index % 2 ? 0 : size - 1, 1}},
                                      &live[index]));
    }
    for (int index = 0; index < HELD; index++) {
        CHECK_FAILS(MPI_Group_free(&stale[index]), GROUP);
        CHECK_OK(MPI_Group_size(live[index], &value));
        CHECK_EQ(value, index % 2 ? 1 : size);
        CHECK_OK(MPI_Group_free(&live[index]));
    }
    CHECK_OK(MPI_Group_free(&world));
}

int main(void) {
    uint64_t seed = 1;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    size = size_of(MPI_COMM_WORLD);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int trial = 0; trial < 300; trial++)
        test_algebra(&seed);
    test_bad_arguments();
    test_stale_handles(&seed);
    MPI_Group_free(&world);
    return MPI_Finalize();
}
