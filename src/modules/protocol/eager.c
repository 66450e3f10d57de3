// The whole message goes in one frame, whether or not its receive is posted.
#include "engine/message.h"

static bool send_eagerly(weft_channel *channel, weft_request *send) {
    size_t bytes = send->data.bytes;
    uint8_t filters = weft_channel_filters(channel, bytes);
    if (send->synchronous || bytes > channel->room || (bytes && (int64_t)bytes > channel->credit) ||
        (filters && bytes > WEFT_FILTER_ROOM))
        return false;
    channel->credit -= (int64_t)bytes;
    weft_frame frame = {.bytes = (uint32_t)bytes,
                        .kind = WEFT_FRAME_EAGER,
                        .filters = filters,
                        .envelope = send->entry.envelope};
    weft_channel_send(channel, &frame, &send->data, send);
    weft_request_step(send);
    return true;
}

const weft_protocol weft_protocol_eager = {
    .module = {"eager", "Sends the payload with the envelope"}, .send = send_eagerly};
