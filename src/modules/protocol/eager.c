// The whole message goes at once, whether or not its receive is posted.
#include "engine/message.h"

// Scattered data of this size is cut up even where one frame would hold it, so that the receiver
// unpacks one part while the sender packs the next. Such a part is one TCP segment on loopback.
enum { LONG_SCATTERED = 96 << 10, SCATTERED_PART = 63 << 10 };

static bool send_eagerly(weft_channel *channel, weft_request *send) {
    uint64_t bytes = send->data.bytes;
    if (send->synchronous || (bytes && (int64_t)bytes > channel->credit))
        return false;
    channel->credit -= (int64_t)bytes;
    weft_frame frame = {.kind = WEFT_FRAME_EAGER,
                        .filters = weft_channel_filters(channel, bytes),
                        .envelope = send->entry.envelope};
    size_t most = frame.filters ? WEFT_FILTER_ROOM : SIZE_MAX, part = bytes;
    if (send->data.type && bytes >= LONG_SCATTERED && bytes <= weft_channel_whole(channel))
        most = SCATTERED_PART;
    if (bytes > WEFT_MIN(weft_channel_whole(channel), most)) {
        weft_eager_head(channel, &frame.envelope, bytes, !channel->gate);
        frame.kind = WEFT_FRAME_PART;
        part = WEFT_MIN(channel->piece, most);
    }
    size_t offset = 0;
    do {
        frame.bytes = (uint32_t)WEFT_MIN(part, bytes - offset);
        weft_channel_send(channel, &frame, &send->data, offset, send);
        offset += frame.bytes;
    } while (offset < bytes);
    weft_request_step(send);
    return true;
}

const weft_protocol weft_protocol_eager = {
    .module = {.name = "eager", .summary = "Sends the payload with the envelope"},
    .send = send_eagerly};
