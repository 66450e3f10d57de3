// Each part of the vector lies in one tray, to which every rank adds its own in turn. So data is
// copied in once, not by each rank. The operation must commute. It serves reduce too.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/slot.h"
#include "modules/collective/board_sum.h"

enum { HOT_BYTES = 8 << 10 };

static void await_turn(weft_schedule *schedule, weft_board *board, int rank, int turns,
                       size_t total) {
    weft_board_read(schedule, board, rank, total);
    weft_board_await(board, rank, &weft_board_note(board, rank)->turns, turns);
}

// Adds this rank's elements from `first` to a tray, and copies each piece of the sum out while it
// is still in the nearest cache.
static void complete(weft_schedule *schedule, const weft_call *call, char *tray, size_t first,
                     size_t count) {
    const weft_type *type = call->send.type;
    size_t most = WEFT_MAX(HOT_BYTES / type->extent, 1);
    for (size_t done = 0; done < count; done += most) {
        size_t length = WEFT_MIN(most, count - done);
        char *sum = weft_element(tray, done, type);
        weft_board_add(schedule, call, sum, weft_element(call->send.base, first + done, type), sum,
                       length);
        weft_board_copy(schedule, weft_element(call->receive.base, first + done, type), sum, length,
                        type);
    }
}

// One step, for `count` elements from `first`. Part p starts with rank p and ends with the rank
// before it. Returns the elements of the part that ended here.
static size_t ring_step(weft_schedule *schedule, const weft_call *call, weft_board *board,
                        size_t first, size_t count) {
    const weft_type *type = call->send.type;
    int rank = schedule->rank, size = schedule->size;
    size_t total = call->send.count * type->size, ended = 0;
    bool wanted = call->kind != WEFT_REDUCE || rank == call->root;
    weft_board_reclaim(board, 2);
    _Atomic uint64_t *turns = &weft_board_note(board, rank)->turns;
    for (int turn = 0, part = rank; turn < (wanted ? 2 * size - 1 : size); turn++) {
        size_t start = first + weft_part_start(count, size, part);
        size_t length = first + weft_part_start(count, size, part + 1) - start;
        char *tray = weft_board_tray(board, part * WEFT_TRAYS_EACH + board->step % 2);
        const void *own = weft_element(call->send.base, start, type);
        if (turn == 0) {
            weft_board_copy(schedule, tray, own, length, type);
            atomic_store_explicit(turns, 1, memory_order_relaxed);
            weft_board_post(schedule, board, total);
        } else if (turn < size) {
            await_turn(schedule, board, weft_around(schedule, rank, -1), turn, total);
            if (wanted && turn == size - 1)
                complete(schedule, call, tray, start, length);
            else
                weft_board_add(schedule, call, tray, own, tray, length);
            weft_board_advance(board, turns, turn + 1);
            ended = length;
        } else {
            await_turn(schedule, board, weft_around(schedule, part, -1), size, total);
            weft_board_copy(schedule, weft_element(call->receive.base, start, type), tray, length,
                            type);
        }
        part = weft_around(schedule, part, -1);
    }
    weft_board_finish(board, true);
    return ended;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    const weft_type *type = call->send.type;
    weft_board *board =
        call->op->commutative && weft_board_fits(type) ? weft_board_for(schedule, call) : NULL;
    if (!board)
        return false;
    size_t count = call->send.count, most = WEFT_TRAY / type->extent * schedule->size, ended = 0;
    for (size_t first = 0; first < count; first += most)
        ended += ring_step(schedule, call, board, first, WEFT_MIN(most, count - first));
    weft_board_count(board, weft_around(schedule, schedule->rank, 1), (count - ended) * type->size);
    weft_board_count(board, call->kind == WEFT_REDUCE ? call->root : WEFT_EVERYONE,
                     ended * type->size);
    return true;
}

const weft_algorithm weft_allreduce_direct_ring = {
    .module = {.name = "direct-ring",
               .summary = "Ranks take turns to add to each part in shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
WEFT_SAME_ALGORITHM(weft_reduce_direct_ring, weft_allreduce_direct_ring);
