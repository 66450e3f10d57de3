// A rank with a large message to or from another host posts all its messages at once, so that none
// waits for a slow one. That suits any order in which the other ranks post theirs.

#include "engine/coll/collective.h"
#include "base/base.h"
#include "engine/channel/channel.h"
#include "engine/coll/batch.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "modules/batch/meter.h"
#include "modules/batch/state.h"
#include "modules/collective/algorithm.h"

// What a schedule keeps for each of its starts.
typedef struct {
    weft_batch_group *group;
    uint64_t number;
    size_t largest; // of its blocks; or 0 if none is large
    bool blocking;
    int sends, blocks;
    weft_portion portions[]; // for each block, those to send first; a peer may have several
} outline;

// Has no bytes unless it crosses the network.
static weft_portion portion_at(const weft_comm *comm, const weft_call *call, bool receives,
                               int index) {
    const int *near = receives ? comm->neighbours.sources : comm->neighbours.destinations;
    int rank = weft_collective_is_neighbourly(call->kind) ? near[index] : index;
    if (rank == WEFT_PROC_NULL || !weft_is_remote(weft_group_peer(comm->group, rank)))
        return (weft_portion){0};
    int block = !receives && call->kind == WEFT_NEIGHBOR_ALLGATHER ? 0 : index;
    return (weft_portion){rank,
                          weft_buffer_block(receives ? &call->receive : &call->send, block).bytes};
}

// A rank with no part in the batch still records it, for a leader who may ask.
static void begin(void *argument) {
    const outline *batch = argument;
    weft_batch_group *group = batch->group;
    const weft_batcher *module =
        batch->largest ? weft_batcher_for(group->comm, batch->largest, true) : &weft_batch_none;
    WEFT_SCOPED weft_portions sends = {0}, receives = {0};
    for (int i = 0; module != &weft_batch_none && i < batch->blocks; i++) {
        const weft_portion *each = &batch->portions[i];
        int peer = weft_batch_group_peer(group, each->rank);
        // It may have moved since a persistent request was made.
        if (!each->bytes || !weft_is_remote(peer))
            continue;
        bool is_receive = i >= batch->sends;
        weft_portions_add(is_receive ? &receives : &sends, is_receive, peer, (int)each->rank,
                          each->bytes);
    }
    weft_pattern *pattern = weft_pattern_enter(group, batch->number, module, &sends, &receives);
    for (size_t i = 0; i < sends.count; i++) {
        weft_partner *partner = weft_partner_in(group, sends.items[i].rank);
        partner->pattern = pattern;
        weft_meter_begin(&partner->meter, pattern->unattended && !batch->blocking, 0);
        partner->meter.expected += sends.items[i].bytes;
    }
    weft_pattern_run(group);
}

static void list_alltoall(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank;
    for (int distance = 1; distance < schedule->size; distance++) {
        int to = weft_around(schedule, rank, distance);
        weft_data out = weft_buffer_block(&call->send, to);
        if (call->in_place && out.bytes) {
            weft_data original = out;
            out = weft_schedule_bytes(schedule, original.bytes);
            weft_schedule_copy(schedule, out, original);
        }
        weft_send_block(schedule, to, out);
    }
    for (int distance = 1; distance < schedule->size; distance++) {
        int from = weft_around(schedule, rank, -distance);
        weft_receive_block(schedule, from, weft_buffer_block(&call->receive, from));
    }
    weft_schedule_copy(schedule, weft_buffer_block(&call->receive, rank),
                       weft_buffer_block(&call->send, rank));
}

bool weft_batch_list_collective(weft_schedule *schedule, const weft_call *call) {
    weft_comm *comm = schedule->team->comm;
    if (schedule->team->members || comm->local || schedule->team->plane != WEFT_PLANE_COLLECTIVE ||
        weft_team_locality(schedule->team) >= WEFT_HOST)
        return false;
    bool to_all = !weft_collective_is_neighbourly(call->kind);
    int sends = to_all ? comm->size : comm->neighbours.destination_count;
    int blocks = sends + (to_all ? comm->size : comm->neighbours.source_count);
    size_t bytes = sizeof(outline) + (size_t)blocks * sizeof(weft_portion);
    outline *batch = (outline *)weft_schedule_bytes(schedule, bytes).base;
    if (!batch)
        return false;
    *batch = (outline){.group = weft_batch_group_of(comm),
                       .number = weft_schedule_position(schedule),
                       .blocking = !schedule->recording,
                       .sends = sends,
                       .blocks = blocks};
    for (int i = 0; i < blocks; i++) {
        batch->portions[i] = portion_at(comm, call, i >= sends, i < sends ? i : i - sends);
        if (batch->portions[i].bytes >= weft_large_bytes)
            batch->largest = WEFT_MAX(batch->largest, batch->portions[i].bytes);
    }
    bool is_scheduled =
        batch->largest && weft_batcher_for(comm, batch->largest, true) != &weft_batch_none;
    // A leader may ask about any batch, and the host's other ranks count this one's latest load.
    bool is_of_interest = !batch->blocking || weft_site.mapped || batch->group->latest;
    if (is_scheduled || is_of_interest)
        weft_schedule_do(schedule, begin, batch);
    if (!is_scheduled || !to_all)
        return false;
    list_alltoall(schedule, call);
    return true;
}
