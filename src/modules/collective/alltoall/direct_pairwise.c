// Alltoall and allgather on a board, with one partner at a time. The two fill a tray each, and each
// keeps the tray that it has read.
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "engine/host/copier.h"
#include "modules/collective/board.h"

static void meet(weft_schedule *schedule, weft_board *board, const weft_call *call, int partner,
                 bool first) {
    int rank = schedule->rank;
    bool same = call->kind == WEFT_ALLGATHER;
    weft_data out = weft_buffer_block(&call->send, same ? 0 : partner);
    weft_data in = weft_buffer_block(&call->receive, partner);
    for (size_t done = 0; done < out.bytes; done += WEFT_TRAY) {
        size_t bytes = WEFT_MIN(out.bytes - done, (size_t)WEFT_TRAY);
        if (partner != rank) {
            weft_board_reclaim(board, WEFT_NOTES);
            weft_data_read(&out, done, weft_board_tray(board, board->tray), bytes);
            weft_board_note(board, rank)->tray = board->tray;
            weft_board_post(schedule, board, out.bytes);
        }
        if (first && !done)
            weft_schedule_copy(schedule, weft_buffer_block(&call->receive, rank),
                               weft_buffer_block(&call->send, same ? 0 : rank));
        if (partner != rank) {
            weft_board_read(schedule, board, partner, in.bytes);
            board->tray = weft_board_note(board, partner)->tray;
            if (!schedule->error)
                weft_block_write(&in, done, weft_board_tray(board, board->tray), bytes);
        }
        weft_board_finish(board, schedule->size == 2);
    }
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_board *board = weft_board_for(schedule, call);
    if (!board)
        return false;
    // Two ranks would each be their own partner in the last round.
    for (int round = 0; round < (schedule->size == 2 ? 1 : schedule->size); round++)
        meet(schedule, board, call, weft_around(schedule, round, 1 - schedule->rank), !round);
    weft_board_count(board, WEFT_EVERYONE, weft_buffer_data(&call->send).bytes);
    return true;
}

const weft_algorithm weft_alltoall_direct_pairwise = {
    .module = {.name = "direct-pairwise",
               .summary = "Swaps shared memory with one partner at a time",
               .needs = WEFT_SAME_HOST},
    .list = list};
WEFT_SAME_ALGORITHM(weft_allgather_direct_pairwise, weft_alltoall_direct_pairwise);
