// ranks: 3
// Random slots change module 10,000 times, from two threads of every rank, under traffic whose
// every byte and whose order are checked: wildcard receives, large transfers, blocking,
// nonblocking and persistent collectives, and one-sided calls. SEED picks another run.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft.h>

#include "base/base.h"
#include "control/policy/rule.h"
#include "engine/channel/stack.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"
#include "payload.h"

enum { SWITCHES = 10000, MOST_RANKS = 16, BURST = 4, SIZE_BITS = 19, VECTOR = 3000, CELLS = 64 };

typedef struct {
    int number; // it changes the slots whose positions have this parity
    uint64_t seed;
    long switches, of_slot[WEFT_SLOTS];
    MPI_Comm comm;
    int sent, heard[MOST_RANKS];
} lane;

static int rank, ranks;
static MPI_Comm led_by[MOST_RANKS]; // a rank chooses the collectives where it is first
static uint64_t first_seed;

static const char *in_use(const weft_slot *slot) {
    const char *name;
    CHECK(!weft_get(led_by[rank], 1, slot->name, 1, &name));
    return name;
}

static bool can_serve(const weft_module *module) {
    return !(module->needs & WEFT_SAME_HOST) || weft_host.ranks == ranks;
}

static bool has_choice(const weft_slot *slot) {
    int serving = 0;
    for (int i = 0; i < slot->count; i++)
        serving += can_serve(slot->modules[i]);
    return serving > 1;
}

// Half of the changes are to the slots of messages, channels, windows and the process.
static void switch_something(lane *own) {
    int bound = random_below(&own->seed, 2) ? 8 : weft_slot_count;
    int position = (int)random_below(&own->seed, (uint64_t)bound / 2) * 2 + own->number;
    const weft_slot *slot = weft_slots[position];
    const weft_module *module = slot->modules[random_below(&own->seed, (uint64_t)slot->count)];
    if (!strcmp(module->name, "ofi")) // loading it takes longer than the whole test
        return;
    const char *before = in_use(slot);
    char rule[128];
    bool both = slot == &weft_filter_slot && module == slot->modules[2] && own->seed >> 63;
    snprintf(rule, sizeof rule, "%s = %s%s", slot->name, module->name, both ? "+checksum" : "");
    if (weft_set(rule)) {
        // Only stacks can be unsound.
        CHECK(weft_slot_scope(slot) == WEFT_OF_CHANNEL);
        return;
    }
    // The other thread's transport decides which reliability is sound.
    if (slot != &weft_reliability_slot && can_serve(module))
        CHECK(!strcmp(in_use(slot), module->name));
    bool changed = strcmp(before, in_use(slot));
    own->switches += changed;
    own->of_slot[position] += changed;
}

static uint64_t key_of(const lane *own, int sender, int receiver, int number) {
    return weft_mix(first_seed +
                    (((uint64_t)number * MOST_RANKS + sender) * MOST_RANKS + receiver) * 2 +
                    own->number);
}

static int size_of(uint64_t key) {
    return (int)random_size(&key, SIZE_BITS);
}

static void check_message(lane *own, const unsigned char *payload, const MPI_Status *status) {
    int bytes, number = own->heard[status->MPI_SOURCE]++;
    uint64_t key = key_of(own, status->MPI_SOURCE, rank, number);
    MPI_Get_count(status, MPI_BYTE, &bytes);
    CHECK_EQ(status->MPI_TAG, number);
    CHECK_EQ(bytes, size_of(key));
    CHECK(is_payload(payload, key, bytes));
}

// Half of the receives are posted before the messages leave, and half after.
static void exchange(lane *own) {
    int count = BURST * ranks;
    unsigned char *in = malloc((size_t)count << SIZE_BITS), *out[BURST * MOST_RANKS];
    MPI_Request receives[BURST * MOST_RANKS], sends[BURST * MOST_RANKS];
    for (int i = 0; i < count + count / 2; i++) {
        if (i < count) {
            int to = i % ranks, number = own->sent + i / ranks;
            uint64_t key = key_of(own, rank, to, number);
            out[i] = make_payload(key, size_of(key));
            (key % 5 ? MPI_Isend : MPI_Issend)(out[i], size_of(key), MPI_BYTE, to, number,
                                               own->comm, &sends[i]);
        }
        int posted = i < count / 2 ? i : i - count / 2;
        if (i < count / 2 || i >= count)
            MPI_Irecv(in + ((size_t)posted << SIZE_BITS), 1 << SIZE_BITS, MPI_BYTE, MPI_ANY_SOURCE,
                      MPI_ANY_TAG, own->comm, &receives[posted]);
        switch_something(own);
    }
    own->sent += BURST;
    for (int i = 0; i < count; i++) {
        MPI_Status status;
        MPI_Wait(&receives[i], &status);
        check_message(own, in + ((size_t)i << SIZE_BITS), &status);
    }
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        free(out[i]);
    free(in);
}

static void collect(lane *own, int round) {
    static long mine[VECTOR * MOST_RANKS], sum[VECTOR], all[VECTOR * MOST_RANKS];
    MPI_Comm comm = led_by[round % ranks];
    int place, count = 1 + (int)(weft_mix(first_seed + round) % (round % 3 ? 8 : VECTOR));
    MPI_Comm_rank(comm, &place);
    for (int i = 0; i < count * ranks; i++)
        mine[i] = (long)round * (place + 1) + i;

    MPI_Request request;
    MPI_Iallreduce(mine, sum, count, MPI_LONG, MPI_SUM, comm, &request);
    switch_something(own);
    MPI_Alltoall(mine, count, MPI_LONG, all, count, MPI_LONG, comm);
    for (int i = 0; i < count * ranks; i++)
        CHECK_EQ(all[i], round * (i / count + 1) + place * count + i % count);
    switch_something(own);
    MPI_Allgather(mine, count, MPI_LONG, all, count, MPI_LONG, comm);
    for (int i = 0; i < count * ranks; i++)
        CHECK_EQ(all[i], round * (i / count + 1) + i % count);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
        CHECK_EQ(sum[i], (long)round * ranks * (ranks + 1) / 2 + (long)i * ranks);

    MPI_Reduce(mine, sum, count, MPI_LONG, MPI_MAX, 1, comm);
    MPI_Bcast(sum, count, MPI_LONG, 1, comm);
    for (int i = 0; i < count; i++)
        CHECK_EQ(sum[i], (long)round * ranks + i);
}

// Every rank adds to the same cells of every other, and has a cell there for puts of its own.
static void access_windows(lane *own, MPI_Win window, int round) {
    long ones[CELLS], mark = round * MOST_RANKS + rank, back, before;
    int target = (rank + round) % ranks;
    for (int i = 0; i < CELLS; i++)
        ones[i] = 1;
    MPI_Put(&mark, 1, MPI_LONG, target, CELLS + rank, 1, MPI_LONG, window);
    MPI_Accumulate(ones, CELLS, MPI_LONG, target, 0, CELLS, MPI_LONG, MPI_SUM, window);
    switch_something(own);
    MPI_Fetch_and_op(NULL, &before, MPI_LONG, target, 0, MPI_NO_OP, window);
    MPI_Win_flush(target, window);
    CHECK(before > round / ranks);
    MPI_Get(&back, 1, MPI_LONG, target, CELLS + rank, 1, MPI_LONG, window);
    switch_something(own);
    MPI_Win_flush(target, window);
    CHECK_EQ(back, mark);
}

static void *run_lane(void *argument) {
    lane *own = argument;
    long *cells, total = 0;
    MPI_Win window;
    MPI_Request counting;
    MPI_Allreduce_init(&own->switches, &total, 1, MPI_LONG, MPI_SUM, own->comm, MPI_INFO_NULL,
                       &counting);
    if (!own->number) {
        MPI_Win_allocate(sizeof *cells * (CELLS + MOST_RANKS), sizeof *cells, MPI_INFO_NULL,
                         own->comm, &cells, &window);
        memset(cells, 0, sizeof *cells * CELLS);
        MPI_Barrier(own->comm);
        MPI_Win_lock_all(0, window);
    }
    int round = 0;
    for (; total < SWITCHES / 2; round++) {
        exchange(own);
        if (own->number)
            collect(own, round);
        else
            access_windows(own, window, round);
        MPI_Start(&counting);
        MPI_Wait(&counting, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&counting);
    if (!own->number) {
        MPI_Win_unlock_all(window);
        MPI_Win_fence(0, window);
        for (int i = 0; i < CELLS; i++)
            CHECK_EQ(cells[i], round);
        MPI_Win_free(&window);
    }
    return NULL;
}

int main(void) {
    int provided, stray;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(ranks > 1 && ranks <= MOST_RANKS);
    first_seed = weft_mix(getenv("SEED") ? strtoull(getenv("SEED"), NULL, 10) : 1);
    for (int leader = 0; leader < ranks; leader++)
        MPI_Comm_split(MPI_COMM_WORLD, 0, (rank + ranks - leader) % ranks, &led_by[leader]);

    static lane lanes[2];
    for (int i = 0; i < 2; i++) {
        lanes[i] = (lane){.number = i, .seed = weft_mix(first_seed + 2 * (uint64_t)rank + i)};
        MPI_Comm_dup(MPI_COMM_WORLD, &lanes[i].comm);
    }
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run_lane, &lanes[1]));
    run_lane(&lanes[0]);
    pthread_join(thread, NULL);

    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, lanes[i].comm, &stray, MPI_STATUS_IGNORE);
        CHECK(!stray);
        MPI_Comm_free(&lanes[i].comm);
    }
    for (int i = 0; i < weft_slot_count / 2 * 2; i++)
        CHECK(lanes[i % 2].of_slot[i] > 0 || !has_choice(weft_slots[i]));
    for (int leader = 0; leader < ranks; leader++)
        MPI_Comm_free(&led_by[leader]);
    MPI_Finalize();
    return 0;
}
