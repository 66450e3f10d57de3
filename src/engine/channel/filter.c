#include "engine/channel/filter.h"

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/slot.h"

enum { ROOM = WEFT_FILTER_ROOM + WEFT_FILTER_GROWTH, POSITION_BITS = 4 };

// Untouched until a filter is used. A handler may send, so each direction has its own.
static _Alignas(WEFT_LINE) char encoded[ROOM], decoded[2][ROOM];

// The filter of step 0 or 1, or NULL.
static const weft_filter *filter_of(uint8_t filters, int step) {
    int position = filters >> (step * POSITION_BITS) & ((1 << POSITION_BITS) - 1);
    if (position >= weft_filter_slot.count)
        weft_panic("a frame names a filter that this rank does not have");
    return position ? (const weft_filter *)weft_filter_slot.modules[position] : NULL;
}

uint8_t weft_channel_filters(const weft_channel *channel, size_t bytes) {
    const weft_choice *choice = channel->filters.choices;
    while (!weft_choice_covers(choice, bytes))
        choice++;
    int second = choice->also ? weft_module_position(&weft_filter_slot, choice->also) : 0;
    return (uint8_t)(weft_module_position(&weft_filter_slot, choice->module) |
                     second << POSITION_BITS);
}

void weft_filter_encode(weft_frame *frame, void *payload) {
    size_t room = frame->bytes + WEFT_FILTER_GROWTH;
    for (int step = 0; step < 2; step++) {
        const weft_filter *filter = filter_of(frame->filters, step);
        if (!filter)
            continue;
        frame->bytes = (uint32_t)filter->encode(frame, payload, encoded, room);
        weft_copy(payload, encoded, frame->bytes);
    }
}

weft_delivery weft_deliver_filtered(weft_inlet *inlet, const weft_frame *frame,
                                    const void *payload) {
    weft_frame plain = *frame;
    for (int step = 1; step >= 0; step--) {
        const weft_filter *filter = filter_of(frame->filters, step);
        if (!filter)
            continue;
        size_t bytes = filter->decode(&plain, payload, decoded[step], ROOM);
        if (bytes == SIZE_MAX)
            weft_panic("a frame from rank %d is damaged: %s", inlet->channel->peer,
                       weft_error_text());
        plain.bytes = (uint32_t)bytes;
        payload = decoded[step];
    }
    plain.filters = 0;
    return weft_frame_handlers[plain.kind](inlet, &plain, payload);
}
