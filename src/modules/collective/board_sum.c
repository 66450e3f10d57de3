#include "modules/collective/board_sum.h"

#include "modules/collective/board.h"

enum { RADIX = 8, HOT_BYTES = 8 << 10 };

// Elements lie on a board as they do in memory, so each must stay within its extent.
WEFT_INLINE bool fits(const weft_type *type) {
    return type->true_lb >= 0 && type->true_lb + type->true_extent <= type->extent &&
           type->extent <= WEFT_SLAB;
}

WEFT_INLINE void copy(const weft_schedule *schedule, void *to, const void *from, size_t count,
                      const weft_type *type) {
    if (weft_unlikely(schedule->error))
        return;
    if (weft_likely(type->size == type->extent))
        weft_copy(to, from, count * type->size);
    else
        weft_type_copy(to, type, from, type, count * type->size);
}

WEFT_INLINE void add(const weft_schedule *schedule, const weft_call *call, void *out, const void *a,
                     const void *b, size_t count) {
    if (weft_likely(!schedule->error))
        weft_reduce_into(call->op, out, a, b, count, call->send.type);
}

// The ranks of the last group are `top` apart. This rank speaks for the `span` from its own.
typedef struct {
    int top, span, parent;
} place;

WEFT_INLINE place place_of(const weft_schedule *schedule) {
    place own = {1, 1, WEFT_EVERYONE};
    while (own.top * RADIX < schedule->size)
        own.top *= RADIX;
    while (own.span < own.top && !(schedule->rank & (own.span * RADIX - 1)))
        own.span *= RADIX;
    if (own.span < own.top)
        own.parent = schedule->rank & -(own.span * RADIX);
    return own;
}

// Posts the sum of the ranks that this one speaks for, and returns where this rank can read it.
WEFT_INLINE const void *post_sum(weft_schedule *schedule, const weft_call *call, weft_board *board,
                                 place tree, const void *own, size_t count, size_t total) {
    const weft_type *type = call->send.type;
    int rank = schedule->rank;
    size_t bytes = count ? count * type->extent : 0;
    char *room = weft_board_room(board, rank, bytes);
    for (int stride = 1; stride < tree.span; stride *= RADIX) {
        for (int child = rank + stride; child < WEFT_MIN(schedule->size, rank + RADIX * stride);
             child += stride) {
            weft_board_read(schedule, board, child, total);
            if (count)
                add(schedule, call, room, own, weft_board_data(board, child, bytes), count);
            own = room;
        }
    }
    if (count && own != room && type->size == type->extent && !schedule->error)
        weft_board_write(board, room, &(weft_data){(char *)own, NULL, bytes}, 0, bytes);
    else if (count && own != room)
        copy(schedule, room, own, count, type);
    weft_board_post(schedule, board, total);
    // In place, the sum of the first two takes the place of a later rank's operand.
    return call->send.base == call->receive.base && rank > tree.top ? room : own;
}

// One step, for `count` elements from `first`. A barrier has none.
WEFT_INLINE void tree_step(weft_schedule *schedule, const weft_call *call, weft_board *board,
                           place tree, size_t first, size_t count) {
    const weft_type *type = call->send.type;
    int rank = schedule->rank, size = schedule->size;
    size_t bytes = count ? count * type->extent : 0;
    size_t total = count ? call->send.count * type->size : 0;
    const void *own = count ? weft_element(call->send.base, first, type) : NULL;
    bool rooted = call->kind == WEFT_REDUCE, wanted = !rooted || rank == call->root;
    bool silent =
        rooted && wanted && tree.top == 1 && (call->send.base != call->receive.base || rank <= 1);
    if (!silent)
        own = post_sum(schedule, call, board, tree, own, count, total);
    if (!silent && !first)
        weft_board_count(board, rooted && tree.parent < 0 ? call->root : tree.parent, total);
    const void *sum = NULL;
    for (int leader = 0; wanted && leader < size; leader += tree.top) {
        if (leader != rank)
            weft_board_read(schedule, board, leader, total);
        const void *next = leader == rank ? own : weft_board_data(board, leader, bytes);
        if (leader && count) {
            void *result = weft_element(call->receive.base, first, type);
            add(schedule, call, result, sum, next, count);
            next = result;
        }
        sum = next;
    }
    weft_board_finish(board, wanted);
    if (!silent)
        weft_board_prepare(weft_board_data(board, rank, bytes), bytes);
}

bool weft_board_sum_tree(weft_schedule *schedule, const weft_call *call) {
    const weft_type *type = call->send.type;
    weft_board *board = !call->op || fits(type) ? weft_board_for(schedule, call) : NULL;
    if (!board)
        return false;
    place tree = place_of(schedule);
    if (!call->op) {
        tree_step(schedule, call, board, tree, 0, 0);
        return true;
    }
    size_t count = call->send.count;
    size_t total = count * type->extent;
    size_t piece = call->kind == WEFT_REDUCE ? weft_board_piece(total) : WEFT_SLAB;
    size_t most = total <= piece ? count : WEFT_MAX(piece / type->extent, 1);
    for (size_t first = 0; first < count; first += most)
        tree_step(schedule, call, board, tree, first, WEFT_MIN(most, count - first));
    return true;
}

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
        add(schedule, call, sum, weft_element(call->send.base, first + done, type), sum, length);
        copy(schedule, weft_element(call->receive.base, first + done, type), sum, length, type);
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
            copy(schedule, tray, own, length, type);
            atomic_store_explicit(turns, 1, memory_order_relaxed);
            weft_board_post(schedule, board, total);
        } else if (turn < size) {
            await_turn(schedule, board, weft_around(schedule, rank, -1), turn, total);
            if (wanted && turn == size - 1)
                complete(schedule, call, tray, start, length);
            else
                add(schedule, call, tray, own, tray, length);
            weft_board_advance(board, turns, turn + 1);
            ended = length;
        } else {
            await_turn(schedule, board, weft_around(schedule, part, -1), size, total);
            copy(schedule, weft_element(call->receive.base, start, type), tray, length, type);
        }
        part = weft_around(schedule, part, -1);
    }
    weft_board_finish(board, true);
    return ended;
}

bool weft_board_sum_ring(weft_schedule *schedule, const weft_call *call) {
    const weft_type *type = call->send.type;
    weft_board *board = call->op->commutative && fits(type) ? weft_board_for(schedule, call) : NULL;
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
