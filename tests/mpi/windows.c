// ranks: 1 4
// env: WEFT_RMA=messages
// What windows promise beyond moving data: exclusion, atomicity, shared memory, attributes, hints,
// the choice of module, and counters. Threads contend as well as ranks.
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "base/base.h"
#include "engine/channel/channel.h"
#include "engine/core/slot.h"
#include "engine/peer/peer.h"
#include "engine/rma/rma.h"
#include "engine/rma/window.h"
#include "window.h"

enum { ROUNDS = 100, THREADS = 3 };

// Odd ranks always send messages, so the two modules contend for one lock and one guard.
static window open_contended(flavour kind, int count) {
    window in = open_window(kind, count);
    if (rank % 2)
        ask_for_module(in.win, "messages");
    return in;
}

// A writer makes two ints differ for a while. No reader may see that, and no addition may be lost.
static void locks_exclude(flavour kind) {
    window in = open_contended(kind, 2);
    int seen[2];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, in.win);
        MPI_Get(seen, 2, MPI_INT, 0, place(&in, 0, 0), 2, MPI_INT, in.win);
        MPI_Win_flush(0, in.win);
        for (int i = 0; i < 2; i++) {
            seen[i]++;
            MPI_Put(&seen[i], 1, MPI_INT, 0, place(&in, 0, i), 1, MPI_INT, in.win);
            MPI_Win_flush(0, in.win);
        }
        MPI_Win_unlock(0, in.win);
        round % 2 ? MPI_Win_lock_all(0, in.win) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, in.win);
        MPI_Get(seen, 2, MPI_INT, 0, place(&in, 0, 0), 2, MPI_INT, in.win);
        round % 2 ? MPI_Win_unlock_all(in.win) : MPI_Win_unlock(0, in.win);
        CHECK_EQ(seen[0], seen[1]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank || in.memory[0] == ranks * ROUNDS);
    close_window(&in);
}

// Draws tickets, and marks each. Thread 0 changes the module under the others.
static void *draw_tickets(void *context) {
    static _Atomic int threads;
    const window *in = context;
    bool changes = threads++ % THREADS == 0;
    for (int round = 0, one = 1, ticket; round < ROUNDS; round++) {
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, place(in, 0, 0), MPI_SUM, in->win);
        MPI_Win_flush(0, in->win);
        MPI_Accumulate(&one, 1, MPI_INT, 0, place(in, 0, 1 + ticket), 1, MPI_INT, MPI_SUM, in->win);
        MPI_Win_flush_local_all(in->win);
        if (changes && round % 10 == 0)
            ask_for_module(in->win, round % 20 ? "direct" : "messages");
    }
    return NULL;
}

static void accumulates_are_atomic(flavour kind) {
    int tickets = ranks * THREADS * ROUNDS;
    window in = open_contended(kind, 1 + tickets);
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, in.win);
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, draw_tickets, &in));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Win_unlock_all(in.win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i <= tickets && !rank; i++)
        CHECK_EQ(in.memory[i], i ? 1 : tickets);
    close_window(&in);
}

// A target that only polls its own memory still serves the access that it is waiting for.
static void polling_makes_progress(flavour kind) {
    window in = open_window(kind, 1);
    int next = (rank + 1) % ranks, one = 1;
    MPI_Win_lock_all(0, in.win);
    while (rank && !*(volatile int *)in.memory)
        MPI_Win_sync(in.win);
    MPI_Put(&one, 1, MPI_INT, next, place(&in, next, 0), 1, MPI_INT, in.win);
    MPI_Win_flush(next, in.win);
    while (!*(volatile int *)in.memory)
        MPI_Win_sync(in.win);
    MPI_Win_unlock_all(in.win);
    close_window(&in);
}

// Far more than may wait behind a lock or in a channel, with pairs, which have gaps.
static void floods_arrive(void) {
    enum { PAIRS = 50000, FLOOD = 3000 };
    static struct {
        double value;
        int index;
    } mine[PAIRS], *held;
    MPI_Win win;
    MPI_Win_allocate(sizeof mine, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &held, &win);
    for (int i = 0; i < PAIRS; i++) {
        held[i].value = -1;
        mine[i].value = (i + rank) % ranks;
        mine[i].index = rank;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    for (int i = 0; i < FLOOD; i++)
        MPI_Accumulate(mine, 1, MPI_DOUBLE_INT, 0, 0, 1, MPI_DOUBLE_INT, MPI_MINLOC, win);
    MPI_Accumulate(mine, PAIRS, MPI_DOUBLE_INT, 0, 0, PAIRS, MPI_DOUBLE_INT, MPI_MAXLOC, win);
    MPI_Win_unlock(0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 1; i < PAIRS && !rank; i++)
        CHECK(held[i].value == ranks - 1 && held[i].index == ranks - 1 - i % ranks);
    MPI_Win_free(&win);
}

// Only the pages that are touched take memory.
static void displacements_are_wide(void) {
    const MPI_Aint far = (MPI_Aint)1 << 32;
    MPI_Win win;
    char *base = mmap(NULL, far + 4096, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(base != MAP_FAILED);
    MPI_Win_create_c(base, far + 4096, far / 2, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put_c(&ranks, 1, MPI_INT, (rank + 1) % ranks, 2, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(*(int *)(base + far) == ranks && !*(int *)base);
    MPI_Win_free(&win);
    munmap(base, far + 4096);
}

// What programs do under MPICH: no epoch for MPI_PROC_NULL, and any types for no elements.
static void nothing_is_accessed(void) {
    window in = open_window(ALLOCATED, 1);
    MPI_Request request;
    CHECK(!MPI_Rput(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, in.win, &request));
    CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Win_fence(0, in.win);
    CHECK(!MPI_Accumulate(NULL, 0, MPI_DOUBLE, 0, 0, 0, MPI_INT, MPI_SUM, in.win));
    MPI_Win_fence(0, in.win);
    close_window(&in);
    CHECK(!MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, MPI_COMM_WORLD));
}

static void shared_parts_are_adjacent(void) {
    MPI_Win win;
    MPI_Aint size;
    int *own, *first, *part, unit;
    MPI_Win_allocate_shared(rank * (MPI_Aint)sizeof(int), 4, MPI_INFO_NULL, MPI_COMM_WORLD, &own,
                            &win);
    CHECK(rank || !own);
    MPI_Win_fence(0, win);
    for (int i = 0; i < rank; i++)
        own[i] = rank;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &first);
    CHECK_EQ(size, ranks > 1 ? sizeof(int) : 0);
    for (int other = 1; other < ranks; first += other++) {
        MPI_Win_shared_query(win, other, &size, &unit, &part);
        CHECK(part == first && size == other * (MPI_Aint)sizeof(int) && unit == 4);
        CHECK_EQ(part[other - 1], other);
    }
    MPI_Win_free(&win);
}

static void check_hint(MPI_Win win, const char *key, const char *expected) {
    MPI_Info info;
    char value[64] = "";
    int room = sizeof value, found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &room, value, &found);
    CHECK(!strcmp(value, expected));
    MPI_Info_free(&info);
}

static void allocations_are_aligned(void) {
    MPI_Info info;
    MPI_Win win;
    void *base;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "1048576");
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Info_set(info, "unheard_of", "true");
    MPI_Alloc_mem(3, info, &base);
    CHECK_EQ((uintptr_t)base % (1 << 20), 0);
    MPI_Free_mem(base);
    MPI_Win_allocate(3, 1, info, MPI_COMM_WORLD, &base, &win);
    CHECK_EQ((uintptr_t)base % (1 << 20), 0);
    check_hint(win, "accumulate_ordering", "none");
    check_hint(win, "no_locks", "false");
    check_hint(win, "unheard_of", "");
    MPI_Win_free(&win);
    MPI_Info_free(&info);
}

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static void attributes_describe(flavour kind) {
    const int flavours[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_CREATE,  MPI_WIN_FLAVOR_ALLOCATE,
                            MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_CREATE};
    window in = open_window(kind, 5);
    CHECK(attribute(in.win, MPI_WIN_BASE) == (kind == DYNAMIC ? MPI_BOTTOM : in.memory));
    CHECK_EQ(*(MPI_Aint *)attribute(in.win, MPI_WIN_SIZE), kind == DYNAMIC ? 0 : 5 * sizeof(int));
    CHECK_EQ(*(int *)attribute(in.win, MPI_WIN_DISP_UNIT), sizeof(int) / in.steps[rank]);
    CHECK_EQ(*(int *)attribute(in.win, MPI_WIN_CREATE_FLAVOR), flavours[in.flavour]);
    CHECK_EQ(*(int *)attribute(in.win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    close_window(&in);
}

// A module serves wherever it is wanted and can. A put counts as sent by its origin; a get as
// fetched by its origin, or as sent by a target that took part.
static void modules_serve_and_count(flavour kind, const char *wanted) {
    window in = open_window(kind, 100);
    const weft_window *own = WEFT_CONTAINER(weft_windows.previous, weft_window, member);
    int next = (rank + 1) % ranks, ints[100] = {0};
    ask_for_module(in.win, wanted);
    check_hint(in.win, "weft_rma", wanted);
    const weft_channel *channel = weft_channel_to(next);
    uint64_t sent = channel->bytes, fetched = channel->fetched;
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, in.win);
    for (int i = 0; i < 2; i++) {
        MPI_Put(ints, 10, MPI_INT, next, place(&in, next, 0), 10, MPI_INT, in.win);
        MPI_Get(ints + 10, 90, MPI_INT, next, place(&in, next, 10), 90, MPI_INT, in.win);
    }
    MPI_Win_unlock(next, in.win);
    bool mappable = next == rank || (weft_peers[next].locality == WEFT_HOST && kind != ON_HEAP &&
                                     kind != UNEVEN && kind != DYNAMIC);
    bool direct = mappable && !strcmp(wanted, "direct");
    CHECK_EQ(own->targets[next]->module->mapped, direct);
    // What cannot be mapped may be fetched through the kernel, or by messages.
    if (direct || !strcmp(wanted, "messages"))
        CHECK_EQ(channel->fetched - fetched, direct ? 720 : 0);
    CHECK_EQ(channel->bytes - sent, next == rank && !direct ? 800 : 80);
    close_window(&in);
}

int main(void) {
    join_job(MPI_THREAD_MULTIPLE);
    for (flavour kind = 0; kind < FLAVOURS; kind++) {
        attributes_describe(kind);
        modules_serve_and_count(kind, "direct");
        modules_serve_and_count(kind, "messages");
        polling_makes_progress(kind);
    }
    for (flavour kind = ALLOCATED; kind <= DYNAMIC; kind++) {
        locks_exclude(kind);
        accumulates_are_atomic(kind);
    }
    floods_arrive();
    displacements_are_wide();
    nothing_is_accessed();
    allocations_are_aligned();
    if (on_one_host())
        shared_parts_are_adjacent();
    MPI_Finalize();
    return 0;
}
