// Runs a frame's payload through the filters that its header names, and back.
#pragma once

#include "engine/channel/channel.h"
#include "engine/channel/frame.h"

// The filters for a message of this size, as a frame names them.
uint8_t weft_channel_filters(const weft_channel *channel, size_t bytes);

// Applies the frame's filters to `payload`, in place, and corrects frame->bytes. The payload has
// room for WEFT_FILTER_GROWTH more bytes.
void weft_filter_encode(weft_frame *frame, void *payload);
