// The root runs ahead, so its copies overlap the others'. They take the length from its first note,
// and so stay in step with it even if their own is wrong.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/board.h"

// Only the root writes, so it takes the slabs of several ranks in turn; and, on each round of them,
// another part of each. Its lines have then left the readers' caches before it comes back to them.
static char *place_of(const weft_board *board, int root, size_t total, size_t piece) {
    if (total <= WEFT_NOTE_BYTES)
        return weft_board_data(board, root, total);
    int lender = (int)(board->step % WEFT_LEAST_SLABS >> __builtin_ctz(board->depth));
    size_t offset = total > piece ? board->step / WEFT_LEAST_SLABS * piece % WEFT_SLAB : 0;
    return weft_board_data(board, lender, total) + offset;
}

static void give(weft_schedule *schedule, weft_board *board, const weft_data *data) {
    size_t total = schedule->error ? 0 : data->bytes, piece = weft_board_piece(total), done = 0;
    do {
        weft_board_room(board, schedule->rank, total);
        weft_board_write(board, place_of(board, schedule->rank, total, piece), data, done,
                         WEFT_MIN(piece, total - done));
        weft_board_post(schedule, board, total);
        weft_board_finish(board, false);
    } while ((done += piece) < total);
    weft_board_prepare(place_of(board, schedule->rank, total, piece), total);
    weft_board_count(board, WEFT_EVERYONE, total);
}

static void take(weft_schedule *schedule, weft_board *board, int root, const weft_data *data) {
    size_t total = weft_board_read(schedule, board, root, data->bytes);
    size_t piece = weft_board_piece(total), done = 0,
           kept = schedule->starved ? 0 : WEFT_MIN(total, data->bytes);
    do {
        weft_board_read(schedule, board, root, total);
        if (done < kept)
            weft_data_write(data, done, place_of(board, root, total, piece),
                            WEFT_MIN(piece, kept - done));
        weft_board_finish(board, false);
    } while ((done += piece) < total);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_board *board = weft_board_for(schedule, call);
    if (!board)
        return false;
    weft_data data = weft_buffer_data(&call->send);
    if (schedule->rank == call->root)
        give(schedule, board, &data);
    else
        take(schedule, board, call->root, &data);
    return true;
}

const weft_algorithm weft_bcast_direct = {
    .module = {.name = "direct",
               .summary = "Every rank copies from the root's shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
