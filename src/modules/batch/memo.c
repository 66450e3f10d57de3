// A memo is a header and a body, cut into as many frames as it needs. Their `detail` is its kind,
// and word[0] names its party. Memos are advice, so one that makes no sense is dropped.

#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/core/identity.h"
#include "engine/peer/comm.h"
#include "modules/batch/state.h"

static weft_memo_handler *const handlers[WEFT_MEMOS] = {
    [WEFT_MEMO_LOAD] = weft_hear_load,       [WEFT_MEMO_SHARE] = weft_hear_share,
    [WEFT_MEMO_REQUEST] = weft_hear_request, [WEFT_MEMO_ASK] = weft_hear_ask,
    [WEFT_MEMO_ROW] = weft_hear_row,         [WEFT_MEMO_PLAN] = weft_hear_plan,
};

enum { STEPS = 1 }; // names their party, as no communicator has an odd context

// NULL if this rank does not have the communicator, or no longer.
static weft_batch_group *find_party(uint64_t context) {
    if (context == STEPS)
        return &weft_steps;
    weft_comm *comm = weft_comm_find(context);
    return comm && !comm->unfinished ? weft_batch_group_of(comm) : NULL;
}

void weft_memo_send(weft_batch_group *party, int rank, weft_memo_kind kind, weft_memo memo,
                    const void *body) {
    memo.rank = party->comm ? party->comm->rank : weft_self.boot.rank;
    size_t bytes = sizeof memo + memo.bytes;
    WEFT_SCOPED weft_memo *whole = memcpy(weft_alloc(bytes), &memo, sizeof memo);
    weft_copy(whole + 1, body, memo.bytes);
    if (rank == memo.rank) {
        handlers[kind](party, whole);
        return;
    }
    weft_frame frame = {.kind = WEFT_FRAME_BATCH,
                        .detail = kind,
                        .word = {party->comm ? party->comm->context : STEPS}};
    for (size_t offset = 0; offset < bytes; offset += frame.bytes) {
        frame.bytes = (uint32_t)WEFT_MIN(bytes - offset, WEFT_FRAME_ROOM);
        weft_channel_post(weft_channel_to(weft_batch_group_peer(party, rank)), &frame,
                          (char *)whole + offset, NULL);
    }
}

weft_delivery weft_memo_arrived(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    // Once this rank has finished, those whom it would answer may be gone.
    if (!weft_batching || weft_leaving)
        return WEFT_TAKEN;
    weft_partner *from = weft_partner_of(inlet->channel->peer);
    WEFT_EXTEND(from->gathering, payload, frame->bytes);
    size_t bytes = from->gathering.count;
    weft_memo *memo = (weft_memo *)from->gathering.items;
    if (bytes < sizeof *memo || bytes < sizeof *memo + memo->bytes)
        return WEFT_TAKEN;
    memset(&from->gathering, 0, sizeof from->gathering);
    weft_batch_group *party = find_party(frame->word[0]);
    if (party && frame->detail < WEFT_MEMOS && memo->rank >= 0 &&
        memo->rank < weft_batch_group_size(party))
        handlers[frame->detail](party, memo);
    free(memo);
    return WEFT_TAKEN;
}
