// A board is shared memory through which a team on one host runs blocking collectives directly,
// with no messages, matching or requests.
//
// All ranks go through the same numbered steps. In a step a rank may post one note, with up to a
// slab of data, and read any other rank's. Notes and slabs are reused in turn, so a rank can run
// some steps ahead of the slowest. Pages are committed only as ranks post to them.
//
// What costs most is to write a line that another core's cache still holds. So slabs, whose data
// goes one way, come round again only after more than such a cache's worth. Trays are for data that
// goes back and forth: they are reused at once, by the rank that read them last.
#pragma once

#include "base/memcheck.h"
#include "engine/channel/channel.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/host/copier.h"
#include "modules/collective/algorithm.h"

enum { WEFT_NOTES = 32, WEFT_NOTE_BYTES = 48, WEFT_EVERYONE = -1, WEFT_PIECES = 8 };
enum { WEFT_SLAB = 64 << 10, WEFT_LEAST_SLABS = 32, WEFT_FEW_LINES = 1 << 10 };
enum { WEFT_TRAY = 256 << 10, WEFT_TRAYS_EACH = 3 }; // two that stay with a rank, and one to swap

// The call has failed at the poster, whose data is undefined.
#define WEFT_SPOILT ((uint64_t)1 << 63)

typedef struct {
    _Alignas(WEFT_LINE) _Atomic uint64_t step; // released last, and acquired first
    uint64_t total; // the bytes of the whole call, as its poster sees it, perhaps with WEFT_SPOILT
    union {
        char data[WEFT_NOTE_BYTES];
        _Atomic uint64_t turns; // for a step with several; released after each
        uint32_t tray;          // that holds the data
    };
} weft_note;

typedef struct {
    // The last step whose notes and slabs this rank has read: released by it, and acquired by
    // those who would write there again.
    _Alignas(2 * WEFT_LINE) _Atomic uint64_t finished;
    // A bit, modulo 64, for each rank that may be asleep until this one moves on.
    _Alignas(2 * WEFT_LINE) _Atomic uint64_t sleepers;
    _Alignas(2 * WEFT_LINE) weft_note notes[WEFT_NOTES];
} weft_seat;

typedef struct {
    uint64_t step;
    uint64_t settled; // every rank is known to have finished this one
    weft_seat *seats, *own;
    char *slabs, *trays;
    uint32_t tray; // the one that this rank has to swap
    weft_copier copier;
    unsigned depth; // slabs for each rank; a power of two
    int size;
    const weft_team *team;
    uint64_t offset;
    size_t bytes;
    weft_channel *channels[]; // by rank, for counting traffic; NULL until there is some
} weft_board;

weft_board *weft_board_open(weft_schedule *schedule, const weft_call *call);

// The team's board; or NULL, on every rank, if this call has to use messages.
WEFT_INLINE weft_board *weft_board_for(weft_schedule *schedule, const weft_call *call) {
    if (schedule->recording)
        return NULL;
    weft_board *board = schedule->team->direct.state;
    return weft_likely(board) ? board : weft_board_open(schedule, call);
}

// Waits until a counter that `rank` advances has reached `least`, and returns its value.
uint64_t weft_board_await(weft_board *board, int rank, _Atomic uint64_t *counter, uint64_t least);
void weft_board_settle(weft_board *board, uint64_t step);
WEFT_COLD void weft_board_wake(weft_board *board);

// As in weft_host_wake, no fence orders the store before the load.
WEFT_INLINE void weft_board_advance(weft_board *board, _Atomic uint64_t *counter, uint64_t value) {
    atomic_store_explicit(counter, value, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (weft_unlikely(atomic_load_explicit(&board->own->sleepers, memory_order_relaxed)))
        weft_board_wake(board);
}

WEFT_INLINE weft_note *weft_board_note(const weft_board *board, int rank) {
    return &board->seats[rank].notes[board->step % WEFT_NOTES];
}

WEFT_INLINE char *weft_board_tray(const weft_board *board, uint32_t tray) {
    return board->trays + (size_t)tray * WEFT_TRAY;
}

// Where a rank's data lies in this step.
WEFT_INLINE char *weft_board_data(const weft_board *board, int rank, size_t bytes) {
    if (bytes <= WEFT_NOTE_BYTES)
        return weft_board_note(board, rank)->data;
    size_t slab = (size_t)rank * board->depth + (board->step & (board->depth - 1));
    return board->slabs + slab * WEFT_SLAB;
}

// How much of a call's one-way data goes in a step, so that the reader works while the writer does.
// A power of two.
WEFT_INLINE size_t weft_board_piece(size_t total) {
    size_t piece = WEFT_COPIER_TRIAL;
    while (piece < WEFT_SLAB && piece * WEFT_PIECES < total)
        piece *= 2;
    return piece;
}

// Waits until what was posted `depth` steps ago may be overwritten. It must come before a post.
WEFT_INLINE void weft_board_reclaim(weft_board *board, unsigned depth) {
    if (weft_unlikely(board->step - board->settled > depth))
        weft_board_settle(board, board->step - depth);
}

// Reclaims, and gives weft_board_data.
WEFT_INLINE char *weft_board_room(weft_board *board, int rank, size_t bytes) {
    weft_board_reclaim(board, bytes <= WEFT_NOTE_BYTES ? WEFT_NOTES : board->depth);
    return weft_board_data(board, rank, bytes);
}

// Copies into a room. For a few lines, the reader's trip to memory would outweigh any gain from
// streaming.
WEFT_INLINE void weft_board_write(weft_board *board, char *room, const weft_data *data,
                                  size_t offset, size_t bytes) {
    if (bytes <= WEFT_FEW_LINES)
        weft_data_read(data, offset, room, bytes);
    else
        weft_copier_write(&board->copier, room, bytes, data, offset, bytes);
}

// Takes the lines that a later step is likely to fill from their readers' caches, off its path.
WEFT_INLINE void weft_board_prepare(char *room, size_t bytes) {
    if (bytes <= WEFT_NOTE_BYTES || bytes > WEFT_FEW_LINES)
        return;
    for (size_t line = 0; line < bytes; line += WEFT_LINE)
        weft_prefetch_to_write(room + line);
}

WEFT_INLINE void weft_board_post(const weft_schedule *schedule, weft_board *board, size_t total) {
    weft_note *note = weft_board_note(board, schedule->rank);
    note->total = schedule->error ? total | WEFT_SPOILT : total;
    weft_board_advance(board, &note->step, board->step);
}

// Waits for a rank's note, and returns its total. It fails the schedule unless that is `total`.
WEFT_INLINE size_t weft_board_read(weft_schedule *schedule, weft_board *board, int rank,
                                   size_t total) {
    weft_note *note = weft_board_note(board, rank);
    if (atomic_load_explicit(&note->step, memory_order_acquire) != board->step)
        weft_board_await(board, rank, &note->step, board->step);
    if (weft_unlikely(note->total != total))
        weft_schedule_mismatch(schedule, weft_team_member(board->team, rank),
                               note->total & WEFT_SPOILT ? 0 : note->total, total);
    return note->total & ~WEFT_SPOILT;
}

// Ends a step. With `met`, this rank has learnt that every other has begun it.
WEFT_INLINE void weft_board_finish(weft_board *board, bool met) {
    weft_mark_initialised(board->trays, (size_t)board->size * WEFT_TRAYS_EACH * WEFT_TRAY);
    if (met)
        board->settled = board->step - 1;
    weft_board_advance(board, &board->own->finished, board->step++);
}

// Counts one message from this rank to `rank`, or to WEFT_EVERYONE else, in the channels' traffic.
WEFT_INLINE void weft_board_count(weft_board *board, int rank, size_t bytes) {
    int end = rank == WEFT_EVERYONE ? board->size : rank + 1;
    for (int to = WEFT_MAX(rank, 0); to < end; to++) {
        if (to == board->team->rank)
            continue;
        if (weft_unlikely(!board->channels[to]))
            board->channels[to] = weft_channel_to(weft_team_peer(board->team, to));
        board->channels[to]->messages++;
        board->channels[to]->bytes += bytes;
    }
}
