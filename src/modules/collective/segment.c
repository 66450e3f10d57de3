#include "modules/collective/segment.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/error.h"
#include "datatype/op.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/host/doorbell.h"
#include "engine/host/host.h"
#include "engine/peer/comm.h"
#include "engine/peer/peer.h"

// A segment costs some system calls and page faults, which a communicator that is used once would
// not repay. The limit on segments bounds a process's mappings and memory.
enum { CALLS_PASSED_UP = 3, MOST_SEGMENTS = 128, LEAST_DEPTH = 4, PAGE = 4096 };

#define REFUSED UINT64_MAX

typedef struct {
    _Atomic int left; // ranks that have let go of it; orders their use before its release
    weft_control_block controls[];
} region;

static int segments;

uint64_t weft_segment_await(weft_segment *segment, int rank, _Atomic uint64_t *counter,
                            uint64_t least) {
    for (weft_waiter waiter = {0};;) {
        // A wait sets `asleep` one turn before it sleeps. Pairs with weft_segment_advance.
        if (weft_unlikely(atomic_load_explicit(&weft_host.mailbox->asleep, memory_order_relaxed)))
            atomic_fetch_or(&segment->controls[rank].sleepers,
                            (uint64_t)1 << segment->team->rank % 64);
        uint64_t value = atomic_load_explicit(counter, memory_order_acquire);
        if (value >= least)
            return value;
        if (weft_unlikely(segment->team->retreat))
            weft_team_wait_turn(segment->team, &waiter);
        else
            weft_wait_turn(&waiter);
    }
}

void weft_segment_wake(weft_segment *segment) {
    uint64_t sleepers = atomic_exchange(&segment->own->sleepers, 0);
    for (int rank = 0; rank < segment->size; rank++) {
        bool may_sleep = (sleepers >> (rank % 64)) & 1;
        if (may_sleep)
            weft_doorbell_wake(weft_peers[weft_team_peer(segment->team, rank)].mailbox);
    }
}

void weft_segment_await_all(weft_segment *segment, uint64_t step) {
    uint64_t least = UINT64_MAX;
    for (int rank = 0; rank < segment->size; rank++) {
        uint64_t finished =
            weft_segment_await(segment, rank, &segment->controls[rank].finished, step);
        least = WEFT_MIN(least, finished);
    }
    segment->all_finished = least;
}

static void close_segment(void *state) {
    weft_segment *segment = state;
    region *shared = WEFT_CONTAINER(segment->controls, region, controls);
    if (atomic_fetch_add(&shared->left, 1) == segment->size - 1)
        weft_host_release(segment->offset, segment->bytes);
    munmap(shared, segment->bytes);
    segment->team->comm->pins--;
    weft_copier_clear(&segment->copier);
    free(segment->trees[0]);
    free(segment->trees[1]);
    free(segment);
    segments--;
}

// The team's ranks may have parted since they last agreed that they share a host, or be about to.
static bool may_share(const weft_comm *comm) {
    if (segments >= MOST_SEGMENTS)
        return false;
    if (!weft_job_can_move())
        return true;
    return !weft_comm_moving(comm) && weft_comm_locality(comm) >= WEFT_HOST;
}

// These two give a fresh region that every rank maps, or NULL on them all. The first waits for no
// rank, since programs count on a short broadcast or reduction not to.
static region *share_at_once(const weft_team *team, bool willing, size_t bytes, uint64_t *offset) {
    weft_region_name name = {team->comm->context + team->plane, weft_team_peer(team, 0),
                             team->size};
    *offset = weft_host_reserve_together(name, bytes, willing);
    void *memory = NULL;
    if (*offset && weft_host_map(*offset, bytes, &memory))
        weft_panic("%s", weft_error_text());
    return memory;
}

// In the second, any one rank can refuse.
static region *share_by_vote(const weft_schedule *schedule, bool willing, size_t bytes,
                             uint64_t *offset) {
    if (schedule->rank == 0 && willing)
        *offset = weft_host_reserve_if_roomy(bytes);
    weft_run_aside(schedule, &weft_bcast_binomial,
                   &(weft_call){WEFT_BCAST, .send = weft_buffer_bytes(offset, sizeof *offset)});
    if (!*offset)
        return NULL;
    void *memory = NULL;
    char mapped = (char)(willing && !weft_host_map(*offset, bytes, &memory));
    weft_buffer vote = weft_buffer_bytes(&mapped, 1);
    weft_run_aside(schedule, &weft_allreduce_recursive_doubling,
                   &(weft_call){WEFT_ALLREDUCE, .op = &weft_ops[WEFT_OP_BAND], vote, vote});
    if (mapped)
        return memory;
    if (memory)
        munmap(memory, bytes);
    if (schedule->rank == 0)
        weft_host_release(*offset, bytes);
    return NULL;
}

// A sum that may round never waits for its segment, so that its first result has the bits of all
// later.
static bool may_round(const weft_op *op) {
    return op &&
           (op->index == WEFT_OP_SUM || op->index == WEFT_OP_PROD || op->index == WEFT_OP_USER);
}

// Calls are told by their numbers, since several modules may ask in one call. `wanted` is the
// number of the first that asked, plus one.
static bool is_due(weft_team_memory *memory, const weft_schedule *schedule, const weft_call *call) {
    if (memory->wanted == REFUSED)
        return false;
    if (!memory->wanted)
        memory->wanted = schedule->number + 1;
    uint64_t calls_since = schedule->number + 1 - memory->wanted;
    return calls_since >= CALLS_PASSED_UP || may_round(call->op);
}

weft_segment *weft_segment_open(weft_schedule *schedule, const weft_call *call) {
    weft_team *team = schedule->team;
    if (!is_due(&team->direct, schedule, call))
        return NULL;
    unsigned depth = WEFT_MAX(WEFT_LEAST_SLABS / weft_power_within(team->size), LEAST_DEPTH);
    size_t head = weft_round_up(sizeof(region) + team->size * sizeof(weft_control_block), PAGE);
    size_t slabs = (size_t)team->size * depth * WEFT_SLAB;
    size_t bytes = head + slabs + (size_t)team->size * WEFT_SWAP_BUFFERS_EACH * WEFT_SWAP_BUFFER;
    uint64_t offset = 0;
    // No rank pins the communicator until all are here, so that none holds up a move for long.
    if (weft_job_can_move())
        weft_run_aside(schedule, &weft_barrier_dissemination, &(weft_call){.kind = WEFT_BARRIER});
    bool willing = may_share(team->comm);
    bool waits_anyway = call->kind != WEFT_BCAST && call->kind != WEFT_REDUCE;
    bool needs_vote = waits_anyway || weft_job_can_move() || weft_host.may_fail_to_map;
    team->comm->pins += willing;
    region *shared = needs_vote ? share_by_vote(schedule, willing, bytes, &offset)
                                : share_at_once(team, willing, bytes, &offset);
    team->comm->pins -= willing;
    if (!shared) {
        team->direct.wanted = REFUSED;
        return NULL;
    }
    team->comm->pins++;
    weft_segment *segment =
        weft_alloc_zero(1, sizeof *segment + team->size * sizeof(weft_channel *));
    *segment = (weft_segment){.step = 1,
                              .controls = shared->controls,
                              .own = &shared->controls[team->rank],
                              .slabs = (char *)shared + head,
                              .swap_buffers = (char *)shared + head + slabs,
                              .held_buffer = team->rank * WEFT_SWAP_BUFFERS_EACH + 2,
                              .depth = depth,
                              .size = team->size,
                              .team = team,
                              .offset = offset,
                              .bytes = bytes};
    segments++;
    team->direct.release = close_segment;
    team->direct.state = segment;
    return segment;
}
