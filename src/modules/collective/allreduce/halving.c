// Rabenseifner's algorithm: each rank moves about two vectors, however many ranks there are.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/fold.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_fold fold = weft_fold_place(schedule);
    void *result = call->receive.base;
    weft_halve(schedule, call, &fold, result);
    for (int bit = fold.nodes / 2; fold.node >= 0 && bit; bit /= 2) {
        int partner = weft_fold_rank(&fold, fold.node ^ bit);
        weft_schedule_exchange(schedule, partner,
                               weft_halving_part(call, result, fold.node, 2 * bit), partner,
                               weft_halving_part(call, result, fold.node ^ bit, 2 * bit));
    }
    weft_fold_out(schedule, &fold, weft_vector(call, result));
    return true;
}

const weft_algorithm weft_allreduce_halving = {
    .module = {.name = "halving",
               .summary = "A reduce-scatter by recursive halving, then an allgather"},
    .list = list};
