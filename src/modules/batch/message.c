// A control message is a header and a body, cut into as many frames as it needs. Their word[0]
// names its group. Control messages are advice, so one that makes no sense is dropped, and so is
// one that reaches a rank which does not have the communicator.

#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/copy.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/coll/batch.h"
#include "engine/core/identity.h"
#include "engine/peer/comm.h"
#include "engine/peer/tree.h"
#include "modules/batch/driver.h"
#include "modules/batch/state.h"

static const struct {
    weft_batch_handler *handler;
    bool along_tree;
} kinds[WEFT_BATCH_MESSAGES] = {
    [WEFT_BATCH_LOAD] = {weft_hear_load, false},
    [WEFT_BATCH_SHARE] = {weft_hear_share, false},
    [WEFT_BATCH_REQUEST] = {weft_hear_request, true},
    [WEFT_BATCH_ASK] = {weft_hear_ask, true},
    [WEFT_BATCH_ROW] = {weft_hear_row, true},
    [WEFT_BATCH_PLAN] = {weft_hear_plan, true},
    [WEFT_BATCH_VERDICT] = {weft_hear_verdict, false},
};

enum { JOB_GROUP = 1 }; // in place of a context, since no communicator has an odd one

// NULL if this rank does not have the communicator, or no longer.
static weft_batch_group *find_group(uint64_t context) {
    if (context == JOB_GROUP)
        return &weft_job_batch_group;
    weft_comm *comm = weft_comm_find(context);
    return comm && !comm->unfinished ? weft_batch_group_of(comm) : NULL;
}

static int next_hop(const weft_batch_group *group, const weft_batch_message *message) {
    if (!kinds[message->kind].along_tree)
        return message->destination;
    weft_tree tree = weft_batch_group_tree(group);
    int distance = message->destination - tree.node;
    bool is_below = distance > 0 && distance < tree.span;
    return is_below ? tree.node + weft_tree_child_towards(distance, WEFT_BINOMIAL) : tree.parent;
}

// Hears a whole message, or passes it on.
static void dispatch(weft_batch_group *group, const weft_batch_message *message) {
    if (message->destination == weft_batch_group_rank(group)) {
        kinds[message->kind].handler(group, message);
        return;
    }
    weft_channel *channel = weft_channel_to(weft_batch_group_peer(group, next_hop(group, message)));
    weft_frame frame = {.kind = WEFT_FRAME_BATCH,
                        .word = {group->comm ? group->comm->context : JOB_GROUP}};
    size_t bytes = sizeof *message + message->bytes;
    for (size_t offset = 0; offset < bytes; offset += frame.bytes) {
        frame.bytes = (uint32_t)WEFT_MIN(bytes - offset, WEFT_FRAME_ROOM);
        weft_channel_post(channel, &frame, (const char *)message + offset, NULL);
    }
}

void weft_batch_send(weft_batch_group *group, int rank, weft_batch_message header,
                     const void *body) {
    header.source = weft_batch_group_rank(group);
    header.destination = rank;
    WEFT_SCOPED weft_batch_message *whole = weft_alloc(sizeof header + header.bytes);
    *whole = header;
    weft_copy(whole + 1, body, header.bytes);
    dispatch(group, whole);
}

static bool makes_sense(const weft_batch_group *group, const weft_batch_message *message) {
    int size = weft_batch_group_size(group);
    return message->kind < WEFT_BATCH_MESSAGES && message->source >= 0 && message->source < size &&
           message->destination >= 0 && message->destination < size;
}

weft_delivery weft_batch_frame_arrived(weft_inlet *inlet, const weft_frame *frame,
                                       const void *payload) {
    // Once this rank has finished, those whom it would answer may be gone.
    if (weft_leaving)
        return WEFT_TAKEN;
    if (!weft_batching || !frame->bytes)
        return WEFT_TAKEN;
    weft_chars *arriving = &weft_partner_of(inlet->channel->peer)->arriving;
    WEFT_EXTEND(*arriving, payload, frame->bytes);
    weft_batch_message *message = (weft_batch_message *)arriving->items;
    if (arriving->count < sizeof *message || arriving->count - sizeof *message < message->bytes)
        return WEFT_TAKEN;
    *arriving = (weft_chars){0};
    weft_batch_group *group = find_group(frame->word[0]);
    if (group && makes_sense(group, message))
        dispatch(group, message);
    free(message);
    return WEFT_TAKEN;
}
