// Both partners combine the same operands in the same order, so all ranks end with the same bits.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/fold.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_fold fold = weft_fold_place(schedule);
    weft_sum sum = weft_fold_in(schedule, call, &fold, call->receive.base, call->send.count);
    for (int bit = 1; fold.node >= 0 && bit < fold.nodes; bit *= 2) {
        int partner = weft_fold_rank(&fold, fold.node ^ bit);
        weft_schedule_send(schedule, partner, weft_vector(call, sum.latest));
        weft_sum_receive(schedule, call, &sum, partner, 0, call->send.count, !(fold.node & bit));
    }
    weft_fold_out(schedule, &fold, weft_vector(call, sum.room));
    return true;
}

const weft_algorithm weft_allreduce_recursive_doubling = {
    .module = {.name = "recursive-doubling",
               .summary = "Swaps whole vectors with partners at doubling distances"},
    .list = list};
