// Both partners combine the same operands in the same order, so all ranks end with the same bits.
#include "modules/collective/fold.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_fold fold = weft_fold_place(schedule);
    void *result = call->receive.base, *spare = NULL;
    const void *sum = weft_fold_in(schedule, call, &fold, result, call->send.count);
    for (int bit = 1; fold.node >= 0 && bit < fold.nodes; bit *= 2) {
        if (sum == result && !spare)
            spare = weft_vector_room(schedule, call);
        void *theirs = sum == result ? spare : result;
        int partner = weft_fold_rank(&fold, fold.node ^ bit);
        weft_schedule_exchange(schedule, partner, weft_vector(call, sum), partner,
                               weft_vector(call, theirs));
        weft_reduce_in_order(schedule, call, result, sum, theirs, !(fold.node & bit),
                             call->send.count);
        sum = result;
    }
    weft_fold_out(schedule, &fold, weft_vector(call, result));
    return true;
}

const weft_algorithm weft_allreduce_recursive_doubling = {
    .module = {.name = "recursive-doubling",
               .summary = "Swaps whole vectors with partners at doubling distances"},
    .list = list};
