// Each sender gets an equal share of a receiver's budget for unexpected messages.
#include "engine/channel/stack.h"
#include "engine/core/identity.h"

enum { BUDGET = 256 << 20, LEAST = 16 << 10, MOST = 4 << 20 };

static int64_t window(const weft_channel *channel) {
    (void)channel;
    int share = BUDGET / weft_self.boot.size;
    return WEFT_MAX(LEAST, WEFT_MIN(share, MOST));
}

const weft_flow weft_flow_credit = {
    .module = {.name = "credit",
               .summary = "Bounds the memory that a receiver holds for unexpected messages"},
    .window = window};
