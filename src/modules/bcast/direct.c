// The root runs ahead, so its copies overlap the others'. They take the length from its first note,
// and so stay in step with it even if their own is wrong.
#include "modules/collective/board.h"

enum { LEAST_PIECE = 4 << 10, PIECES = 8 };

static size_t piece_of(size_t total) {
    return WEFT_MIN(weft_round_up(total / PIECES + 1, LEAST_PIECE), (size_t)WEFT_SLAB);
}

static void give(weft_schedule *schedule, weft_board *board, const weft_data *data) {
    size_t total = schedule->error ? 0 : data->bytes, piece = piece_of(total), done = 0;
    do {
        size_t bytes = WEFT_MIN(piece, total - done);
        weft_data_read(data, done, weft_board_room(schedule, board, bytes), bytes);
        weft_board_post(schedule, board, total);
        weft_board_finish(board, false);
    } while ((done += piece) < total);
    weft_board_count(board, WEFT_EVERYONE, total);
}

static void take(weft_schedule *schedule, weft_board *board, int root, const weft_data *data) {
    size_t total = weft_board_read(schedule, board, root, data->bytes);
    size_t piece = piece_of(total), done = 0;
    do {
        size_t bytes = WEFT_MIN(piece, total - done);
        weft_board_read(schedule, board, root, total);
        if (done < data->bytes && !schedule->starved)
            weft_data_write(data, done, weft_board_data(board, root, bytes),
                            WEFT_MIN(bytes, data->bytes - done));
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
    .module = {"direct", "Every rank copies from the root's shared memory", WEFT_SAME_HOST},
    .list = list};
