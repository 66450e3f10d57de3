// Follows each payload with a hash of it and of its header, which the receiver checks.
#include "base/checksum.h"

#include <string.h>

#include "base/copy.h"
#include "base/error.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"

// The length is left out of the header's part, since the hash itself adds to it.
static uint64_t hash(const weft_frame *frame, const void *payload, size_t bytes) {
    weft_frame header = *frame;
    header.bytes = 0;
    return weft_checksum(payload, bytes, weft_checksum(&header, sizeof header, 0));
}

static size_t encode(const weft_frame *frame, const void *in, void *out, size_t room) {
    (void)room;
    uint64_t sum = hash(frame, in, frame->bytes);
    weft_copy(out, in, frame->bytes);
    memcpy((char *)out + frame->bytes, &sum, sizeof sum);
    return frame->bytes + sizeof sum;
}

static size_t decode(const weft_frame *frame, const void *in, void *out, size_t room) {
    uint64_t sum;
    size_t bytes = frame->bytes - sizeof sum;
    if (frame->bytes >= sizeof sum && bytes <= room) {
        weft_copy(out, in, bytes);
        memcpy(&sum, (const char *)in + bytes, sizeof sum);
        if (sum == hash(frame, out, bytes))
            return bytes;
    }
    weft_fail(WEFT_ERR_OTHER, "its checksum is wrong; WEFT_RELIABILITY=retransmit repairs damage "
                              "done by the network");
    return SIZE_MAX;
}

const weft_filter weft_filter_checksum = {
    .module = {.name = "checksum",
               .summary = "Ends the job if a payload is damaged on its way (XXH3)"},
    .encode = encode,
    .decode = decode,
};
