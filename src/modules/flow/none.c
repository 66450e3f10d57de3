#include "engine/channel/stack.h"

static int64_t window(const weft_channel *channel) {
    (void)channel;
    return INT64_MAX / 2;
}

const weft_flow weft_flow_none = {
    .module = {.name = "none", .summary = "Lets unexpected messages take any amount of memory"},
    .window = window};
