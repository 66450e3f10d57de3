#include "modules/collective/push.h"

#include <stdatomic.h>

#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/host/copier.h"

// An offer has one of these for each rank, in the slab of the rank that makes it.
typedef struct {
    uint64_t place, room; // of the block that the other rank is to fill
    uint64_t given;       // the bytes that it has for that; written by it
} offered_block;

static offered_block *offer_of(const weft_segment *segment, int rank) {
    return (offered_block *)weft_segment_data(segment, rank, WEFT_SLAB);
}

static bool gathers(const weft_call *call) {
    return call->kind == WEFT_ALLGATHER || call->kind == WEFT_ALLGATHERV;
}

static weft_data block_for(const weft_call *call, int rank) {
    return weft_buffer_block(&call->send, gathers(call) ? 0 : rank);
}

bool weft_push_post_offer(weft_pass *pass) {
    const weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    bool overwrites_blocks = pass->call->in_place && !gathers(pass->call);
    if (overwrites_blocks || schedule->error || schedule->size * sizeof(offered_block) > WEFT_SLAB)
        return false;
    offered_block *offer = offer_of(segment, schedule->rank);
    for (int distance = 1; distance < schedule->size; distance++) {
        int rank = weft_around(schedule, schedule->rank, distance);
        weft_data block = weft_buffer_block(&pass->call->receive, rank);
        uint64_t place = block.bytes ? weft_pass_place_of(pass, block) : 0;
        if (block.bytes && !place)
            return false;
        offer[rank] = (offered_block){.place = place, .room = block.bytes};
    }
    weft_flag *flag = weft_segment_flag(segment, schedule->rank);
    atomic_store_explicit(&flag->turns, 0, memory_order_relaxed);
    weft_segment_post(schedule, segment, WEFT_OFFER);
    return true;
}

// The copier may stream, which takes whole lines.
static void write_piece(weft_segment *segment, char *to, const weft_data *block, size_t offset,
                        size_t bytes) {
    size_t head = WEFT_MIN(bytes, -(uintptr_t)to % WEFT_LINE);
    size_t lines = (bytes - head) / WEFT_LINE * WEFT_LINE;
    weft_data_read(block, offset, to, head);
    if (block->bytes >= WEFT_UNCACHED_BLOCK)
        weft_stream(to + head, block, offset + head, lines);
    else
        weft_copier_write(&segment->copier, to + head, lines, block, offset + head, lines);
    weft_data_read(block, offset + head + lines, to + head + lines, bytes - head - lines);
}

static void push_block(weft_pass *pass, int rank) {
    weft_segment *segment = pass->segment;
    offered_block *offered = &offer_of(segment, rank)[pass->schedule->rank];
    weft_data block = block_for(pass->call, rank);
    size_t bytes = WEFT_MIN(block.bytes, offered->room);
    for (size_t done = 0; done < bytes; done += WEFT_SWAP_BUFFER) {
        size_t piece = WEFT_MIN(bytes - done, (size_t)WEFT_SWAP_BUFFER);
        write_piece(segment, weft_lent_view_to_write(offered->place + done, piece), &block, done,
                    piece);
    }
    offered->given = block.bytes;
    if (block.bytes)
        weft_segment_count(segment, rank, block.bytes);
}

void weft_push_if_all_offer(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    int rank = schedule->rank;
    if (pass->offers < schedule->size)
        return;
    for (int distance = 1; distance < schedule->size; distance++)
        push_block(pass, weft_around(schedule, rank, distance));
    weft_pass_end_turn(pass);
    weft_schedule_copy_now(schedule, weft_buffer_block(&pass->call->receive, rank),
                           block_for(pass->call, rank));
}

static void check_block(weft_pass *pass, int rank) {
    weft_schedule *schedule = pass->schedule;
    const offered_block *block = &offer_of(pass->segment, schedule->rank)[rank];
    bool tolerated = schedule->lenient && (block->given < block->room || !block->room);
    if (block->given != block->room && !tolerated)
        weft_schedule_mismatch(schedule, weft_team_member(schedule->team, rank), block->given,
                               block->room);
    weft_mark_initialised(weft_buffer_block(&pass->call->receive, rank).base,
                          WEFT_MIN(block->given, block->room));
}

bool weft_push_take(weft_pass *pass) {
    const weft_schedule *schedule = pass->schedule;
    bool pushed = pass->offers == schedule->size;
    if (pushed && !weft_pass_all_had_turn(pass))
        return false;
    for (int distance = 1; pushed && distance < schedule->size; distance++)
        check_block(pass, weft_around(schedule, schedule->rank, distance));
    weft_segment_finish(pass->segment, true);
    pass->done = 0;
    pass->begun_again = pass->more = !pushed;
    return true;
}
