#include "modules/collective/halving.h"

typedef struct {
    size_t first, end;
} range;

static range range_of(const weft_call *call, int node, int limit) {
    range held = {0, call->send.count};
    for (int bit = 1; bit < limit; bit *= 2)
        *(node & bit ? &held.first : &held.end) = (held.first + held.end) / 2;
    return held;
}

weft_data weft_halving_part(const weft_call *call, const void *base, int node, int bit) {
    range held = range_of(call, node, bit);
    return weft_vector_part(call, base, held.first, held.end);
}

void weft_halve(weft_schedule *schedule, const weft_call *call, const weft_fold *fold, void *room) {
    const weft_type *type = call->send.type;
    const void *sum = weft_fold_in(schedule, call, fold, room, call->send.count);
    void *spare = NULL;
    for (int bit = 1; fold->node >= 0 && bit < fold->nodes; bit *= 2) {
        range kept = range_of(call, fold->node, 2 * bit);
        size_t count = kept.end - kept.first;
        if (sum == room && !spare)
            spare = weft_schedule_elements(schedule, count, type);
        void *out = weft_element(room, kept.first, type), *theirs = sum == room ? spare : out;
        int partner = weft_fold_rank(fold, fold->node ^ bit);
        weft_schedule_exchange(schedule, partner,
                               weft_halving_part(call, sum, fold->node ^ bit, 2 * bit), partner,
                               weft_vector_part(call, theirs, 0, count));
        weft_reduce_in_order(schedule, call, out, weft_element(sum, kept.first, type), theirs,
                             !(fold->node & bit), count);
        sum = room;
    }
}
