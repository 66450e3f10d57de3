// The words of a permit's frame are its count of messages, and the most bytes in each.
#include "modules/protocol/permit.h"

#include "base/base.h"
#include "engine/channel/filter.h"
#include "engine/channel/send_queue.h"
#include "engine/host/cross_memory.h"

// Beyond this size the round trip is too small a part to matter.
enum { LONGEST_UNASKED = 1 << 20, MOST_UNASKED = 128 };

typedef struct {
    int peer;

    // What the peer has permitted.
    uint32_t messages, bytes, spent;
    bool mapped;

    // What this rank last did, and how many of the peer's messages had come early by then.
    uint32_t given;
    uint64_t late;
} permits;

// Peers may share a place. Losing one costs only some round trips.
static permits *permits_of(const weft_channel *channel) {
    static permits table[64];
    permits *own = &table[(size_t)channel->peer % WEFT_COUNT(table)];
    if (own->peer != channel->peer)
        *own = (permits){.peer = channel->peer};
    return own;
}

void weft_permit_give(const weft_request *receive, int64_t most) {
    weft_channel *channel = receive->channel;
    permits *own = permits_of(channel);
    bool all_in_time = own->late == channel->late;
    own->late = channel->late;
    own->given = all_in_time ? WEFT_MIN(2 * own->given + 1, (uint32_t)MOST_UNASKED) : 0;
    int64_t messages = WEFT_MIN(most, (int64_t)own->given);
    if (messages <= 0 || receive->bytes >= LONGEST_UNASKED)
        return;
    bool mapped = receive->address & WEFT_IN_FILE;
    uint64_t bytes = UINT64_MAX >> __builtin_clzll(receive->bytes);
    weft_frame frame = {.kind = WEFT_FRAME_SHARE,
                        .detail = mapped ? WEFT_SHARE_PERMIT_MAPPED : WEFT_SHARE_PERMIT,
                        .word = {(uint64_t)messages, bytes}};
    weft_channel_post(channel, &frame, NULL, NULL);
}

int64_t weft_permit_spent_before(const weft_request *receive) {
    return receive->bytes < LONGEST_UNASKED ? (int64_t)receive->key : 0;
}

void weft_permit_take(const weft_channel *channel, const weft_frame *frame) {
    permits *own = permits_of(channel);
    own->messages = (uint32_t)frame->word[0];
    own->bytes = (uint32_t)frame->word[1];
    own->mapped = frame->detail == WEFT_SHARE_PERMIT_MAPPED;
}

bool weft_permit_covers(const weft_channel *channel, const weft_data *data) {
    const permits *own = permits_of(channel);
    if (!own->messages || data->bytes > own->bytes || (int64_t)data->bytes > channel->credit)
        return false;
    if (data->type || weft_channel_filters(channel, data->bytes))
        return false;
    bool mapped = weft_cross_memory_address(channel->peer, data->base, data->bytes) & WEFT_IN_FILE;
    return mapped == own->mapped;
}

void weft_permit_spend(const weft_channel *channel) {
    permits *own = permits_of(channel);
    own->messages--;
    own->spent++;
}

uint32_t weft_permit_collect_spent(const weft_channel *channel) {
    permits *own = permits_of(channel);
    uint32_t spent = own->spent;
    own->spent = 0;
    return spent;
}
