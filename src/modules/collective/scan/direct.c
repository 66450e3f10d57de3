// Each rank adds up the vectors of all those before it. That is more work than passing sums on, but
// no rank waits for another's sum.
#include "base/base.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/pass.h"
#include "modules/collective/segment.h"
#include "modules/collective/segment_sum.h"

static inline bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_piece piece = weft_piece_of(pass, true);
    if (schedule->rank == schedule->size - 1)
        return true;
    if (!weft_pass_may_post(pass, piece.bytes))
        return false;
    weft_give_operand(pass, piece);
    weft_segment_post(schedule, pass->segment, piece.total);
    weft_segment_fetch_to_post(pass->segment, schedule->rank);
    for (int reader = schedule->rank + 1; !pass->done && reader < schedule->size; reader++)
        weft_segment_count(pass->segment, reader, piece.total);
    return true;
}

// The sum grows leftwards, which is how users' operations work.
static inline bool take(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    const weft_call *call = pass->call;
    const weft_type *type = call->send.type;
    if (!weft_pass_heard_all(pass, schedule->rank))
        return false;
    weft_piece piece = weft_piece_of(pass, true);
    void *result = weft_element(call->receive.base, pass->done, type);
    const void *sum = NULL;
    if (call->kind == WEFT_SCAN)
        sum = weft_element(call->send.base, pass->done, type);
    for (int rank = schedule->rank; rank-- > 0; sum = result) {
        weft_segment_fetch_to_read(pass->segment, rank);
        const void *operand = weft_operand_of(pass, rank, piece);
        if (sum)
            weft_segment_add(schedule, call, result, operand, sum, piece.count);
        else
            weft_segment_copy(schedule, result, operand, piece.count, type);
    }
    if (sum && sum != result)
        weft_segment_copy(schedule, result, sum, piece.count, type);
    weft_segment_finish(pass->segment, schedule->rank == schedule->size - 1);
    pass->done += piece.count;
    pass->more = pass->done < (size_t)call->send.count;
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {.give = give, .take = take};
    return weft_segment_fits(call->send.type) && weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_scan_direct = {
    .module = {.name = "direct",
               .summary = "Each rank adds the earlier ranks' vectors in shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
