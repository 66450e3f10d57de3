// Each rank adds its vector to the sum from the rank before it, and passes that on. So it does the
// least work that it can. A long vector goes in pieces, on which the ranks work at the same time.
#include "base/base.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "modules/collective/algorithm.h"

enum { PIECE_BYTES = 256 << 10 };

// Lists `count` elements from `first`. `spare` has room for them.
static void list_piece(weft_schedule *schedule, const weft_call *call, void *spare, size_t first,
                       size_t count) {
    int rank = schedule->rank;
    bool is_last = rank == schedule->size - 1;
    bool in_place = call->send.base == call->receive.base;
    const void *own = weft_element(call->send.base, first, call->send.type);
    void *result = weft_element(call->receive.base, first, call->send.type);
    const void *sum = own;
    if (rank > 0 && call->kind == WEFT_SCAN) {
        void *earlier = in_place ? spare : result;
        weft_schedule_receive(schedule, rank - 1, weft_vector_part(call, earlier, 0, count));
        weft_schedule_wait(schedule);
        weft_schedule_reduce(schedule, call, result, earlier, own, count);
        sum = result;
    } else if (rank > 0) {
        weft_schedule_wait(schedule); // for the send from `spare`
        if (in_place && !is_last) {
            weft_schedule_copy(schedule, weft_vector_part(call, spare, 0, count),
                               weft_vector_part(call, own, 0, count));
            own = spare;
        }
        weft_schedule_receive(schedule, rank - 1, weft_vector_part(call, result, 0, count));
        weft_schedule_wait(schedule);
        if (!is_last)
            weft_schedule_reduce(schedule, call, spare, result, own, count);
        sum = spare;
    }
    if (!is_last)
        weft_schedule_send(schedule, rank + 1, weft_vector_part(call, sum, 0, count));
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    size_t count = call->send.count;
    size_t most = WEFT_MIN(WEFT_MAX(PIECE_BYTES / (size_t)call->send.type->size, 1), count);
    void *spare = schedule->rank ? weft_schedule_elements(schedule, most, call->send.type) : NULL;
    for (size_t first = 0; first < count; first += most)
        list_piece(schedule, call, spare, first, WEFT_MIN(most, count - first));
    if (schedule->rank == 0 && call->kind == WEFT_SCAN)
        weft_schedule_copy(schedule, weft_vector(call, call->receive.base),
                           weft_vector(call, call->send.base));
    return true;
}

const weft_algorithm weft_scan_chain = {
    .module = {.name = "chain", .summary = "Passes the sum from each rank to the next"},
    .list = list};
