// The parts come together at the root's node, in the reverse of the order in which they were cut.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/fold.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_fold fold = weft_fold_place(schedule);
    int root = call->root;
    int top = root < 2 * fold.pairs ? root / 2 : root - fold.pairs;
    void *room = call->receive.base;
    if (schedule->rank != root && fold.node >= 0)
        room = weft_vector_room(schedule, call);
    weft_halve(schedule, call, &fold, room);
    for (int bit = fold.nodes / 2; fold.node >= 0 && bit; bit /= 2) {
        int partner = weft_fold_rank(&fold, fold.node ^ bit);
        if ((fold.node ^ top) & bit) {
            weft_schedule_wait(schedule);
            weft_schedule_send(schedule, partner,
                               weft_halving_part(call, room, fold.node, 2 * bit));
            return true;
        }
        weft_schedule_receive(schedule, partner,
                              weft_halving_part(call, room, fold.node ^ bit, 2 * bit));
    }
    weft_schedule_wait(schedule);
    if (weft_fold_rank(&fold, top) != root && (fold.node == top || schedule->rank == root))
        weft_fold_out(schedule, &fold, weft_vector(call, room));
    return true;
}

const weft_algorithm weft_reduce_halving = {
    .module = {.name = "halving",
               .summary = "A reduce-scatter by recursive halving, then a gather"},
    .list = list};
