// The whole message goes at once, whether or not its receive is posted, if there is credit for it.
#include "engine/channel/stack.h"
#include "engine/core/request.h"
#include "engine/p2p/credit.h"

// Without credit, a longer message is better served by a protocol that does not copy it twice.
enum { LONGEST_HELD = 1 << 20 };

static bool send_eagerly(weft_channel *channel, weft_request *send) {
    int64_t bytes = (int64_t)send->data.bytes;
    if (send->synchronous)
        return weft_send_eagerly_with_fin(channel, send);
    if (bytes > channel->credit && bytes > LONGEST_HELD)
        return false;
    weft_send_eagerly(channel, send);
    return true;
}

static bool is_eager(const weft_channel *channel, const weft_data *data) {
    (void)channel, (void)data;
    return true;
}

const weft_protocol weft_protocol_eager = {
    .module = {.name = "eager", .summary = "Sends the payload with the envelope"},
    .send = send_eagerly,
    .is_eager = is_eager};
