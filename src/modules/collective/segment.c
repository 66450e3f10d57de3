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
#include "modules/collective/cells.h"

// A segment may have to be made, which a communicator that is hardly used would not repay.
enum { CALLS_PASSED_UP = 3, LEAST_DEPTH = 4, PAGE = 4096 };

#define REFUSED UINT64_MAX

typedef struct {
    _Atomic int left;    // ranks that have let go of it; orders their use before the next
    uint64_t steps_used; // by the teams that had it before
    weft_control_block controls[];
} header;

static int voted_segments;

uint64_t weft_segment_await(weft_segment *segment, int rank, _Atomic uint64_t *counter,
                            uint64_t least) {
    for (weft_waiter waiter = {0};;) {
        uint64_t value = weft_segment_look(segment, rank, counter);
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

// Where one rank may be unable to map a segment, or be about to move, all vote on a new one.
static bool needs_vote(void) {
    return weft_job_can_move() || weft_host.may_fail_to_map;
}

// Steps are numbered on from team to team, so no old flag can be taken for a new one.
static void make_reusable(header *shared, int ranks) {
    for (int rank = 0; rank < ranks; rank++)
        shared->steps_used = WEFT_MAX(shared->steps_used, shared->controls[rank].finished);
    atomic_store_explicit(&shared->left, 0, memory_order_relaxed);
}

void weft_segment_release(weft_segment *segment) {
    if (--segment->references)
        return;
    const weft_pooled *region = &segment->region;
    header *shared = region->memory;
    bool last = atomic_fetch_add(&shared->left, 1) == segment->size - 1;
    if (segment->voted) {
        if (last)
            weft_host_release(region->offset, region->bytes);
        munmap(shared, region->bytes);
        voted_segments--;
    } else {
        if (last)
            make_reusable(shared, segment->size);
        weft_pool_return(region, last);
    }
    segment->team->comm->pins--;
    weft_copier_clear(&segment->copier);
    free(segment->trees[0]);
    free(segment->trees[1]);
    free(segment);
}

static void disown(void *segment) {
    weft_segment_release(segment);
}

// The team's ranks may have parted since they last agreed that they share a host, or be about to.
static bool may_share(const weft_comm *comm) {
    if (voted_segments >= WEFT_MOST_SEGMENTS)
        return false;
    if (!weft_job_can_move())
        return true;
    return !weft_comm_moving(comm) && weft_comm_locality(comm) >= WEFT_HOST;
}

static bool vote(const weft_schedule *schedule, bool willing, weft_pooled *region) {
    if (schedule->rank == 0 && willing)
        region->offset = weft_host_reserve_if_roomy(region->bytes);
    weft_buffer offset = weft_buffer_bytes(&region->offset, sizeof region->offset);
    weft_run_aside(schedule, &weft_bcast_binomial, &(weft_call){WEFT_BCAST, .send = offset});
    if (!region->offset)
        return false;
    char mapped = (char)(willing && !weft_host_map(region->offset, region->bytes, &region->memory));
    weft_buffer ballot = weft_buffer_bytes(&mapped, 1);
    weft_run_aside(schedule, &weft_allreduce_recursive_doubling,
                   &(weft_call){WEFT_ALLREDUCE, .op = &weft_ops[WEFT_OP_BAND], ballot, ballot});
    if (mapped)
        return true;
    if (region->memory)
        munmap(region->memory, region->bytes);
    if (schedule->rank == 0)
        weft_host_release(region->offset, region->bytes);
    return false;
}

// Gives a fresh region that every rank maps, or false on them all. Any one rank can refuse.
static bool share_by_vote(const weft_schedule *schedule, size_t bytes, weft_pooled *region) {
    weft_comm *comm = schedule->team->comm;
    // No rank pins the communicator until all are here, so that none holds up a move for long.
    if (weft_job_can_move())
        weft_run_aside(schedule, &weft_barrier_dissemination, &(weft_call){.kind = WEFT_BARRIER});
    bool willing = may_share(comm);
    *region = (weft_pooled){.bytes = bytes};
    comm->pins += willing;
    bool shared = vote(schedule, willing, region);
    comm->pins -= willing;
    voted_segments += shared;
    return shared;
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
    if (schedule->recording && schedule->recording->persistent)
        return true;
    if (!memory->wanted)
        memory->wanted = schedule->number + 1;
    uint64_t calls_since = schedule->number + 1 - memory->wanted;
    return calls_since >= CALLS_PASSED_UP || may_round(call->op);
}

weft_segment *weft_segment_open(weft_schedule *schedule, const weft_call *call,
                                weft_team_memory *owner) {
    weft_team *team = schedule->team;
    if (!is_due(owner, schedule, call))
        return NULL;
    unsigned depth = WEFT_MAX(WEFT_LEAST_SLABS / weft_power_within(team->size), LEAST_DEPTH);
    size_t head = weft_round_up(sizeof(header) + team->size * sizeof(weft_control_block), PAGE);
    size_t slabs = ((size_t)team->size * depth + 1) * WEFT_SLAB;
    size_t bytes = head + slabs + (size_t)team->size * WEFT_SWAP_BUFFERS_EACH * WEFT_SWAP_BUFFER;
    weft_pooled region;
    weft_pool_call asking = {schedule->number, .for_request = schedule->recording};
    bool voted = needs_vote();
    bool has_region = voted ? share_by_vote(schedule, bytes, &region)
                            : weft_pool_take(team, asking, bytes, &region);
    if (!has_region) {
        owner->wanted = REFUSED;
        return NULL;
    }
    team->comm->pins++;
    weft_segment *segment =
        weft_alloc_zero(1, sizeof *segment + team->size * sizeof(weft_channel *));
    header *shared = region.memory;
    *segment = (weft_segment){.step = shared->steps_used + 1,
                              .all_finished = shared->steps_used,
                              .controls = shared->controls,
                              .own = &shared->controls[team->rank],
                              .slabs = (char *)shared + head,
                              .returned_slab = (char *)shared + head + slabs - WEFT_SLAB,
                              .swap_buffers = (char *)shared + head + slabs,
                              .held_buffer = team->rank * WEFT_SWAP_BUFFERS_EACH + 2,
                              .pair_stride = weft_cell_stride(WEFT_SWAP_BUFFER, team->size - 1),
                              .depth = depth,
                              .size = team->size,
                              .team = team,
                              .references = 1,
                              .region = region,
                              .voted = voted};
    owner->release = disown;
    owner->state = segment;
    return segment;
}

// A communicator's nonblocking calls take their turns on one segment. No program can tell, if each
// needs every rank to have made it, and so to have made all earlier ones.
static bool needs_every_rank(weft_collective kind) {
    return kind != WEFT_BCAST && kind != WEFT_REDUCE && kind != WEFT_SCAN && kind != WEFT_EXSCAN;
}

// A request cannot wait for a vote. And only a whole call begins in the same order on every rank.
weft_segment *weft_segment_for_request(weft_schedule *schedule, const weft_call *call) {
    weft_team *team = schedule->team;
    weft_recording *recording = schedule->recording;
    bool is_whole_call = !team->members && team->plane == WEFT_PLANE_COLLECTIVE;
    if (needs_vote() || !is_whole_call || !(recording->persistent || needs_every_rank(call->kind)))
        return NULL;
    weft_team_memory *owner = recording->persistent ? &recording->direct : &team->direct;
    return weft_likely(owner->state) ? owner->state : weft_segment_open(schedule, call, owner);
}
