// A rank with a large message to or from another host posts all its messages at once, so that none
// waits for a slow one. That suits any order in which the other ranks post theirs.

#include "modules/batch/state.h"
#include "modules/collective/algorithm.h"

// What a schedule keeps for each of its starts.
typedef struct {
    weft_party *party;
    uint64_t number;
    size_t largest;
    bool blocking;
    size_t sends, receives;
    weft_portion portions[]; // a peer may have several
} outline;

static int block_count(const weft_comm *comm, const weft_call *call, bool receives) {
    if (call->kind < WEFT_NEIGHBOR_ALLGATHER)
        return comm->size;
    return receives ? comm->neighbours.source_count : comm->neighbours.destination_count;
}

// Has no bytes unless it crosses the network.
static weft_portion portion_at(const weft_comm *comm, const weft_call *call, bool receives,
                               int index) {
    const int *near = receives ? comm->neighbours.sources : comm->neighbours.destinations;
    int rank = call->kind < WEFT_NEIGHBOR_ALLGATHER ? index : near[index];
    if (rank == WEFT_PROC_NULL || !weft_is_remote(weft_group_peer(comm->group, rank)))
        return (weft_portion){0};
    int block = !receives && call->kind == WEFT_NEIGHBOR_ALLGATHER ? 0 : index;
    return (weft_portion){rank,
                          weft_buffer_block(receives ? &call->receive : &call->send, block).bytes};
}

static void begin(void *argument) {
    const outline *batch = argument;
    weft_party *party = batch->party;
    const weft_batcher *module = batch->sends + batch->receives
                                     ? weft_batcher_for(party->comm, batch->largest, true)
                                     : &weft_batch_none;
    weft_portions parts[2] = {0};
    for (size_t i = 0; module != &weft_batch_none && i < batch->sends + batch->receives; i++) {
        const weft_portion *each = &batch->portions[i];
        int peer = weft_party_peer(party, each->rank);
        if (weft_is_remote(peer)) // it may have moved since a persistent request was made
            weft_portions_add(&parts[i >= batch->sends], i >= batch->sends, peer, (int)each->rank,
                              each->bytes);
    }
    weft_pattern *pattern = weft_pattern_enter(party, batch->number, module, &parts[0], &parts[1]);
    for (size_t i = 0; i < pattern->sends.count; i++) {
        const weft_portion *send = &pattern->sends.items[i];
        weft_partner *partner = weft_partner_of(weft_party_peer(party, send->rank));
        partner->pattern = pattern;
        weft_meter_begin(&partner->meter, pattern->unattended && !batch->blocking, 0);
        weft_meter_expect(&partner->meter, send->bytes);
    }
    weft_pattern_run(party);
    free(parts[0].items);
    free(parts[1].items);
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

bool weft_batch_list(weft_schedule *schedule, const weft_call *call) {
    weft_comm *comm = schedule->team->comm;
    if (schedule->team->members || comm->local || schedule->team->plane != WEFT_PLANE_COLLECTIVE ||
        weft_team_locality(schedule->team) >= WEFT_HOST)
        return false;
    size_t largest = 0, count = 0;
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < block_count(comm, call, side); i++) {
            size_t bytes = portion_at(comm, call, side, i).bytes;
            largest = WEFT_MAX(largest, bytes);
            count += bytes > 0;
        }
    }
    // A rank with no part in the batch still notes it, for a leader who may ask.
    bool large = largest >= weft_large_bytes;
    size_t bytes = sizeof(outline) + (large ? count : 0) * sizeof(weft_portion);
    outline *batch = (outline *)weft_schedule_bytes(schedule, bytes).base;
    if (!batch)
        return false;
    *batch = (outline){weft_party_of(comm), schedule->number, largest, !schedule->recording, 0, 0};
    for (int side = 0; large && side < 2; side++) {
        for (int i = 0; i < block_count(comm, call, side); i++) {
            weft_portion portion = portion_at(comm, call, side, i);
            if (!portion.bytes)
                continue;
            batch->portions[batch->sends + batch->receives] = portion;
            ++*(side ? &batch->receives : &batch->sends);
        }
    }
    weft_schedule_do(schedule, begin, batch);
    if (!large || call->kind >= WEFT_NEIGHBOR_ALLGATHER ||
        weft_batcher_for(comm, largest, true) == &weft_batch_none)
        return false;
    list_alltoall(schedule, call);
    return true;
}
