// ranks: 2 3 5
// env: WEFT_RMA=messages
//
// Whichever way a fence is made, no access overtakes it: not a target's own stores before it, and
// not another origin's accesses of the epoch before. Ranks are held up at random to invite that.
#include <unistd.h>

#include "window.h"

enum { ROUNDS = 24, LONG = 5000 };

static uint64_t own_seed, common_seed = 1;
static int values[LONG];

// Serving other ranks meanwhile, as a rank in any other MPI call would.
static void dawdle(void) {
    for (int turns = random_below(&own_seed, 3) ? 0 : 3, found; turns; turns--) {
        usleep(100);
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
}

static void fill(int *ints, int count, int value) {
    for (int i = 0; i < count; i++)
        ints[i] = value;
}

static void check_all(const int *ints, int count, int value) {
    for (int i = 0; i < count; i++)
        CHECK_EQ(ints[i], value);
}

static void get_from(const window *in, int target, int count) {
    MPI_Get(values, count, MPI_INT, target, place(in, target, 0), count, MPI_INT, in->win);
}

// A rank stores, its left neighbour adds to that, and its right neighbour fetches the sum.
static void pass_round(const window *in, int round) {
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    int count = random_below(&common_seed, 2) ? 1 : LONG;
    bool under_lock = random_below(&common_seed, 2);
    dawdle();
    fill(in->memory, count, round);
    MPI_Win_fence(round % 4 ? MPI_MODE_NOPRECEDE : 0, in->win);
    dawdle();
    fill(values, count, rank + 1);
    MPI_Accumulate(values, count, MPI_INT, right, place(in, right, 0), count, MPI_INT, MPI_SUM,
                   in->win);
    MPI_Win_fence(under_lock ? MPI_MODE_NOSUCCEED : 0, in->win);
    check_all(in->memory, count, round + left + 1);
    if (under_lock) {
        MPI_Win_lock(MPI_LOCK_SHARED, left, 0, in->win);
        get_from(in, left, count);
        MPI_Win_unlock(left, in->win);
        MPI_Barrier(MPI_COMM_WORLD);
    } else {
        get_from(in, left, count);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, in->win);
    }
    check_all(values, count, round + (left + ranks - 1) % ranks + 1);
}

static MPI_Group group_of_one(const window *in, int member) {
    MPI_Group all, one;
    MPI_Win_get_group(in->win, &all);
    MPI_Group_incl(all, 1, &member, &one);
    MPI_Group_free(&all);
    return one;
}

// The other ranks go on to the next fence, which must not end rank 0's wait for a late origin.
static void fence_during_exposure(const window *in) {
    int value = -1;
    if (rank == 0) {
        MPI_Group origin = group_of_one(in, 1);
        MPI_Win_post(origin, 0, in->win);
        MPI_Win_wait(in->win);
        CHECK_EQ(*in->memory, value);
        MPI_Group_free(&origin);
    } else if (rank == 1) {
        MPI_Group target = group_of_one(in, 0);
        MPI_Win_start(target, 0, in->win);
        usleep(20000);
        MPI_Put(&value, 1, MPI_INT, 0, place(in, 0, 0), 1, MPI_INT, in->win);
        MPI_Win_complete(in->win);
        MPI_Group_free(&target);
    }
    MPI_Win_fence(0, in->win);
}

// The program's own loads wait for the fence too.
static void load_from_neighbour(void) {
    window in = open_window(ALLOCATED, 1);
    const int *theirs;
    MPI_Aint bytes;
    int unit, right = (rank + 1) % ranks;
    MPI_Win_shared_query(in.win, right, &bytes, &unit, &theirs);
    for (int round = 0; round < ROUNDS; round++) {
        dawdle();
        *in.memory = round;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, in.win);
        CHECK(!bytes || *theirs == round);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, in.win);
    }
    close_window(&in);
}

int main(void) {
    join_job(MPI_THREAD_SINGLE);
    own_seed = (uint64_t)rank;
    for (flavour kind = 0; kind < FLAVOURS; kind++) {
        window in = open_window(kind, LONG);
        for (int round = 0; round < ROUNDS; round++) {
            if (round == ROUNDS / 2 && rank == 0)
                ask_for_module(in.win, "messages");
            pass_round(&in, round);
        }
        fence_during_exposure(&in);
        close_window(&in);
    }
    load_from_neighbour();
    MPI_Finalize();
    return 0;
}
