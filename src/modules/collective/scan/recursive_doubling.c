// Before the round at distance d, `sum` covers the d ranks that end with this one. An exclusive
// scan keeps the same without this rank's own vector as its result.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"

static bool list(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank;
    size_t count = call->send.count;
    bool exclusive = call->kind == WEFT_EXSCAN;
    const void *sum = call->send.base;
    void *result = call->receive.base, *theirs = rank ? weft_vector_room(schedule, call) : NULL;
    void *room = exclusive && rank ? weft_vector_room(schedule, call) : result;
    if (!rank && !exclusive)
        weft_schedule_copy(schedule, weft_vector(call, result), weft_vector(call, sum));
    for (int distance = 1; distance < schedule->size; distance *= 2) {
        if (rank + distance < schedule->size)
            weft_schedule_send(schedule, rank + distance, weft_vector(call, sum));
        if (rank < distance)
            continue;
        weft_schedule_receive(schedule, rank - distance, weft_vector(call, theirs));
        weft_schedule_wait(schedule);
        if (!exclusive || rank + 2 * distance < schedule->size) {
            weft_schedule_reduce(schedule, call, room, theirs, sum, count);
            sum = room;
        }
        if (exclusive && distance == 1)
            weft_schedule_copy(schedule, weft_vector(call, result), weft_vector(call, theirs));
        else if (exclusive)
            weft_schedule_reduce(schedule, call, result, theirs, result, count);
    }
    return true;
}

const weft_algorithm weft_scan_recursive_doubling = {
    .module = {.name = "recursive-doubling",
               .summary = "Passes partial sums over doubling distances"},
    .list = list};
