// The farthest ranks are combined first, so the operation must commute.
#include "modules/collective/fold.h"

// The elements in the blocks of the nodes before this one.
static size_t start_of(const weft_call *call, const weft_fold *fold, int node) {
    return weft_buffer_elements(&call->send, node + WEFT_MIN(node, fold->pairs));
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    if (!call->op->commutative)
        return false;
    const weft_type *type = call->send.type;
    weft_fold fold = weft_fold_place(schedule);
    size_t total = start_of(call, &fold, fold.nodes);
    void *room = fold.node < 0 ? NULL : weft_schedule_elements(schedule, total, type);
    const void *sum = weft_fold_in(schedule, call, &fold, room, total);
    if (fold.node < 0) {
        weft_fold_out(schedule, &fold, weft_buffer_data(&call->receive));
        return true;
    }
    void *spare = NULL;
    for (int bit = fold.nodes / 2; bit; bit /= 2) {
        int kept = fold.node & -bit, given = kept ^ bit;
        size_t first = start_of(call, &fold, kept);
        size_t count = start_of(call, &fold, kept + bit) - first;
        if (sum == room && !spare)
            spare = weft_schedule_elements(schedule, count, type);
        void *out = weft_element(room, first, type), *theirs = sum == room ? spare : out;
        int partner = weft_fold_rank(&fold, fold.node ^ bit);
        weft_schedule_exchange(schedule, partner,
                               weft_vector_part(call, sum, start_of(call, &fold, given),
                                                start_of(call, &fold, given + bit)),
                               partner, weft_vector_part(call, theirs, 0, count));
        weft_schedule_reduce(schedule, call, out, weft_element(sum, first, type), theirs, count);
        sum = room;
    }
    size_t own = weft_buffer_elements(&call->send, schedule->rank);
    weft_fold_out(schedule, &fold,
                  weft_vector_part(call, room, start_of(call, &fold, fold.node), own));
    weft_schedule_copy(schedule, weft_buffer_data(&call->receive),
                       weft_vector_part(call, room, own, own + call->receive.count));
    return true;
}

const weft_algorithm weft_reduce_scatter_halving = {
    .module = {.name = "halving",
               .summary = "Swaps half of the remaining blocks at halving distances"},
    .list = list};
