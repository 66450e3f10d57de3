// A receiver has two budgets for unexpected messages. Every rank of the job starts with an equal
// share of the first. The second goes to the senders that run out, so that ranks which never talk
// take nothing from those that do.
#include "base/base.h"
#include "engine/channel/stack.h"
#include "engine/core/identity.h"

enum { BUDGET = 256 << 20, LEAST = 16 << 10, MOST = 4 << 20 };

// No sender takes more than this part of what is left, so that there is some for later ones.
enum { RESERVE_PARTS = 16 };

static int64_t window(const weft_channel *channel) {
    (void)channel;
    int share = BUDGET / weft_self.boot.size;
    return WEFT_MAX(LEAST, WEFT_MIN(share, MOST));
}

static int64_t widen(int64_t present) {
    static int64_t reserve = BUDGET;
    int64_t added = WEFT_MIN(MOST - present, reserve / RESERVE_PARTS);
    added = WEFT_MAX(added, 0);
    reserve -= added;
    return added;
}

const weft_flow weft_flow_credit = {
    .module = {.name = "credit",
               .summary = "Bounds the memory that a receiver holds for unexpected messages"},
    .window = window,
    .widen = widen};
