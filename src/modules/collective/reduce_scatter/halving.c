// The farthest ranks are combined first, so the operation must commute.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/fold.h"

// The elements in the blocks of the nodes before this one.
static size_t start_of(const weft_call *call, const weft_fold *fold, int node) {
    return weft_buffer_elements(&call->send, node + WEFT_MIN(node, fold->pairs));
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    if (!call->op->commutative)
        return false;
    weft_fold fold = weft_fold_place(schedule);
    size_t total = start_of(call, &fold, fold.nodes);
    void *room = fold.node < 0 ? NULL : weft_schedule_elements(schedule, total, call->send.type);
    weft_sum sum = weft_fold_in(schedule, call, &fold, room, total);
    if (fold.node < 0) {
        weft_fold_out(schedule, &fold, weft_buffer_data(&call->receive));
        return true;
    }
    for (int bit = fold.nodes / 2; bit; bit /= 2) {
        int kept = fold.node & -bit, given = kept ^ bit;
        int partner = weft_fold_rank(&fold, fold.node ^ bit);
        weft_schedule_send(schedule, partner,
                           weft_vector_part(call, sum.latest, start_of(call, &fold, given),
                                            start_of(call, &fold, given + bit)));
        size_t first = start_of(call, &fold, kept), end = start_of(call, &fold, kept + bit);
        weft_sum_receive(schedule, call, &sum, partner, first, end - first, true);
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
