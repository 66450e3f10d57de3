// A segment is shared memory through which a team on one host runs collectives directly, with no
// messages or matching. A communicator has one for its blocking calls, one for its nonblocking
// calls, and one for each persistent request.
//
// All ranks go through the same numbered steps. In a step a rank may post one flag, which says that
// its data is ready, and read any other rank's. Short data lies in the flag itself, and longer data
// in one of the rank's slabs, which are buffers of a fixed size. Flags and slabs are reused in
// turn, so a rank can run some steps ahead of the slowest. Pages are committed as ranks post to
// them.
//
// What costs most is to write a line that another core's cache still holds. So a slab, whose data
// goes one way, is reused only after more data than such a cache holds. Swap buffers are for data
// that goes back and forth: each is reused at once, by the rank that read it last. For the
// same reason, a team of two answers a flag in the line that it came in, when it safely can.
#pragma once

#include <stdatomic.h>

#include "base/base.h"
#include "base/memcheck.h"
#include "engine/channel/channel.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/host/copier.h"
#include "engine/host/host.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/segment_pool.h"

enum {
    WEFT_FLAGS = 32,      // for each rank
    WEFT_FLAG_BYTES = 48, // of data that fit in a flag
    WEFT_SLAB = 64 << 10,
    WEFT_LEAST_SLABS = 32, // in a segment
    WEFT_SWAP_BUFFER = 256 << 10,
    WEFT_SWAP_BUFFERS_EACH = 4, // two that stay with a rank, one that it trades, and its pair cells
    WEFT_PIECES = 8,            // into which one-way data is cut, if they fit in slabs
    WEFT_FEW_LINES = 1 << 10,   // in bytes
    WEFT_EVERYONE = -1,
};

// In a flag's total: the call has failed at the rank that posted it, whose data is undefined.
#define WEFT_CALL_FAILED ((uint64_t)1 << 63)

typedef struct {
    _Alignas(WEFT_LINE) _Atomic uint64_t step; // released last, and acquired first
    uint64_t total;                            // the bytes of the whole call, as the poster sees it
    union {
        char data[WEFT_FLAG_BYTES];
        struct {                    // for data that lies elsewhere
            _Atomic uint64_t turns; // for a step with several; released after each
            uint64_t place;         // of data that is lent (modules/collective/pass.h), or zero
            uint64_t result_place;  // likewise
            uint32_t buffer;        // the swap buffer that holds the data
        };
    };
} weft_flag;

typedef struct {
    // The last step whose flags and slabs this rank has read: released by it, and acquired by
    // those who would write there again.
    _Alignas(2 * WEFT_LINE) _Atomic uint64_t finished;
    // A bit, modulo 64, for each rank that may be asleep until this one moves on.
    _Alignas(2 * WEFT_LINE) _Atomic uint64_t sleepers;
    _Alignas(2 * WEFT_LINE) weft_flag flags[WEFT_FLAGS];
    // In a team of two, these stand in for those in some steps, and belong to neither rank.
    _Alignas(2 * WEFT_LINE) weft_flag exchanged;
    _Alignas(2 * WEFT_LINE) weft_flag returned;
} weft_control_block;

typedef struct {
    uint64_t step;
    uint64_t all_finished; // the last step that every rank is known to have finished
    weft_control_block *controls, *own;
    weft_flag *stand_ins[2]; // by rank, for this step; or NULL
    char *stand_in_slab;     // likewise, for both
    int exchanges;           // steps that have used the `exchanged` flags, modulo 2
    uint64_t answer_step[2]; // by rank: the step after the last in which it only read
    char *slabs, *returned_slab, *swap_buffers;
    uint32_t held_buffer; // the swap buffer that this rank trades next
    uint32_t pair_stride; // see modules/collective/cells.h
    bool traded;          // likewise
    bool slabs_populated; // those that broadcasts use
    weft_copier copier;
    unsigned depth; // slabs for each rank; a power of two
    int size;
    const weft_team *team;
    struct weft_domain_tree *trees[2];  // see weft_domain_tree_of; owned
    int references;                     // its owner's, and one for each pass of a request
    struct weft_queued_pass *last_pass; // of those; or NULL
    weft_pooled region;
    bool voted;               // it was made by a vote, and is not the pool's
    weft_channel *channels[]; // by rank, for counting traffic; NULL until there is some
} weft_segment;

weft_segment *weft_segment_open(weft_schedule *schedule, const weft_call *call,
                                weft_team_memory *owner);
void weft_segment_release(weft_segment *segment);

// The segment for a blocking call; or NULL, on every rank, if this call has to use messages.
WEFT_INLINE weft_segment *weft_segment_for(weft_schedule *schedule, const weft_call *call) {
    if (schedule->recording)
        return NULL;
    weft_team_memory *owner = &schedule->team->direct;
    return weft_likely(owner->state) ? owner->state : weft_segment_open(schedule, call, owner);
}

// The same for a call that is being recorded.
weft_segment *weft_segment_for_request(weft_schedule *schedule, const weft_call *call);

// Reads a counter that `rank` advances, on behalf of a wait. A wait sets `asleep` one turn before
// it sleeps. Pairs with weft_segment_advance.
WEFT_INLINE uint64_t weft_segment_look(weft_segment *segment, int rank, _Atomic uint64_t *counter) {
    if (weft_unlikely(atomic_load_explicit(&weft_host.mailbox->asleep, memory_order_relaxed)))
        atomic_fetch_or(&segment->controls[rank].sleepers, (uint64_t)1 << segment->team->rank % 64);
    return atomic_load_explicit(counter, memory_order_acquire);
}

// Waits until a counter that `rank` advances has reached `least`, and returns its value.
uint64_t weft_segment_await(weft_segment *segment, int rank, _Atomic uint64_t *counter,
                            uint64_t least);
void weft_segment_await_all(weft_segment *segment, uint64_t step);
WEFT_COLD void weft_segment_wake(weft_segment *segment);

// As in weft_doorbell_wake, no fence orders the store before the load.
WEFT_INLINE void weft_segment_advance(weft_segment *segment, _Atomic uint64_t *counter,
                                      uint64_t value) {
    atomic_store_explicit(counter, value, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (weft_unlikely(atomic_load_explicit(&segment->own->sleepers, memory_order_relaxed)))
        weft_segment_wake(segment);
}

WEFT_INLINE weft_flag *weft_segment_flag(const weft_segment *segment, int rank) {
    if (segment->stand_ins[0])
        return segment->stand_ins[rank];
    return &segment->controls[rank].flags[segment->step % WEFT_FLAGS];
}

// All ranks may begin a step with one of the next two, which may be repeated. A rank must then not
// read its own flag once the others could have finished the step.

// Every rank will post, and wait for every other's flag.
WEFT_INLINE void weft_segment_begin_exchange(weft_segment *segment) {
    if (segment->size != 2 || segment->stand_ins[0])
        return;
    segment->exchanges ^= 1;
    segment->stand_ins[0] = &segment->controls[segment->exchanges].exchanged;
    segment->stand_ins[1] = &segment->controls[segment->exchanges ^ 1].exchanged;
}

// In a team of two, `from` will post and the other rank wait for that. If it was the other way
// round in the step before, `from` knows that the other has read everything older.
WEFT_INLINE void weft_segment_begin_one_way(weft_segment *segment, int from) {
    if (segment->size != 2)
        return;
    if (segment->answer_step[from] == segment->step) {
        segment->stand_ins[0] = segment->stand_ins[1] = &segment->controls[0].returned;
        segment->stand_in_slab = segment->returned_slab;
    }
    segment->answer_step[1 - from] = segment->step + 1;
}

WEFT_INLINE char *weft_segment_swap_buffer(const weft_segment *segment, uint32_t buffer) {
    return segment->swap_buffers + (size_t)buffer * WEFT_SWAP_BUFFER;
}

// Where a rank's data lies in this step.
WEFT_INLINE char *weft_segment_data(const weft_segment *segment, int rank, size_t bytes) {
    if (bytes <= WEFT_FLAG_BYTES)
        return weft_segment_flag(segment, rank)->data;
    if (segment->stand_in_slab)
        return segment->stand_in_slab;
    size_t slab = (size_t)rank * segment->depth + (segment->step & (segment->depth - 1));
    return segment->slabs + slab * WEFT_SLAB;
}

// Where data goes one way call after call, the poster runs ahead. Then it and its readers each
// fetch the flags that they will soon need, which hides the time that a line takes between cores.
WEFT_INLINE void weft_segment_fetch_to_post(const weft_segment *segment, int rank) {
    if (!segment->stand_ins[0])
        weft_prefetch_to_write(&segment->controls[rank].flags[(segment->step + 2) % WEFT_FLAGS]);
}

WEFT_INLINE void weft_segment_fetch_to_read(const weft_segment *segment, int rank) {
    if (!segment->stand_ins[0])
        __builtin_prefetch(&segment->controls[rank].flags[(segment->step + 4) % WEFT_FLAGS]);
}

// A rank's *area* in this step: the same, or for more than a slab one of the swap buffers that stay
// with it. It holds up to WEFT_SWAP_BUFFER bytes.
WEFT_INLINE char *weft_segment_area(const weft_segment *segment, int rank, size_t bytes) {
    if (bytes <= WEFT_SLAB)
        return weft_segment_data(segment, rank, bytes);
    return weft_segment_swap_buffer(segment, rank * WEFT_SWAP_BUFFERS_EACH + segment->step % 2);
}

// After how many steps that area is used again.
WEFT_INLINE unsigned weft_segment_area_depth(const weft_segment *segment, size_t bytes) {
    if (bytes <= WEFT_FLAG_BYTES)
        return WEFT_FLAGS;
    return bytes <= WEFT_SLAB ? segment->depth : 2;
}

// How much of a call's one-way data goes in a step, so that the reader works while the writer does.
// A power of two.
WEFT_INLINE size_t weft_segment_piece(size_t total) {
    size_t piece = WEFT_COPIER_TRIAL;
    while (piece < WEFT_SLAB && piece * WEFT_PIECES < total)
        piece *= 2;
    return piece;
}

// Waits until what was posted `depth` steps ago may be overwritten. It must come before a post.
WEFT_INLINE void weft_segment_reclaim(weft_segment *segment, unsigned depth) {
    if (weft_unlikely(segment->step - segment->all_finished > depth))
        weft_segment_await_all(segment, segment->step - depth);
}

// Where this rank writes its data in this step, once the ranks have read what was there.
WEFT_INLINE char *weft_segment_claim(weft_segment *segment, int rank, size_t bytes) {
    weft_segment_reclaim(segment, bytes <= WEFT_FLAG_BYTES ? WEFT_FLAGS : segment->depth);
    return weft_segment_data(segment, rank, bytes);
}

// Copies to what was claimed. For a few lines, the reader's trip to memory would outweigh any gain
// from streaming, and a slab that stands in is already in this rank's cache.
WEFT_INLINE void weft_segment_write(weft_segment *segment, char *out, const weft_data *data,
                                    size_t offset, size_t bytes) {
    if (bytes <= WEFT_FEW_LINES || segment->stand_in_slab)
        weft_data_read(data, offset, out, bytes);
    else
        weft_copier_write(&segment->copier, out, bytes, data, offset, bytes);
}

// Takes lines back from their readers' caches, so that a later step need not wait to write them.
WEFT_INLINE void weft_segment_prefetch(char *lines, size_t bytes) {
    if (bytes <= WEFT_FLAG_BYTES || bytes > WEFT_FEW_LINES)
        return;
    for (size_t line = 0; line < bytes; line += WEFT_LINE)
        weft_prefetch_to_write(lines + line);
}

WEFT_INLINE void weft_segment_post(const weft_schedule *schedule, weft_segment *segment,
                                   size_t total) {
    weft_flag *flag = weft_segment_flag(segment, schedule->rank);
    flag->total = schedule->error ? total | WEFT_CALL_FAILED : total;
    weft_segment_advance(segment, &flag->step, segment->step);
}

// Returns the total that a rank has posted. It fails the schedule unless that is `total`.
WEFT_INLINE size_t weft_segment_check(weft_schedule *schedule, weft_segment *segment, int rank,
                                      size_t total) {
    weft_flag *flag = weft_segment_flag(segment, rank);
    if (weft_unlikely(flag->total != total))
        weft_schedule_mismatch(schedule, weft_team_member(segment->team, rank),
                               flag->total & WEFT_CALL_FAILED ? 0 : flag->total, total);
    return flag->total & ~WEFT_CALL_FAILED;
}

// The same, once it has.
WEFT_INLINE size_t weft_segment_read(weft_schedule *schedule, weft_segment *segment, int rank,
                                     size_t total) {
    weft_flag *flag = weft_segment_flag(segment, rank);
    if (atomic_load_explicit(&flag->step, memory_order_acquire) != segment->step)
        weft_segment_await(segment, rank, &flag->step, segment->step);
    return weft_segment_check(schedule, segment, rank, total);
}

// Ends a step. With `all_began`, this rank has learnt that every other has begun it.
WEFT_INLINE void weft_segment_finish(weft_segment *segment, bool all_began) {
    weft_mark_initialised(segment->region.memory, segment->region.bytes);
    if (all_began)
        segment->all_finished = segment->step - 1;
    uint64_t step = segment->step;
    segment->step = step + 1;
    segment->stand_ins[0] = NULL;
    segment->stand_in_slab = NULL;
    weft_segment_advance(segment, &segment->own->finished, step);
}

// Counts one message from this rank to `rank`, or to WEFT_EVERYONE else, in the channels' traffic.
WEFT_INLINE void weft_segment_count(weft_segment *segment, int rank, size_t bytes) {
    int end = rank == WEFT_EVERYONE ? segment->size : rank + 1;
    for (int to = WEFT_MAX(rank, 0); to < end; to++) {
        if (to == segment->team->rank)
            continue;
        if (weft_unlikely(!segment->channels[to]))
            segment->channels[to] = weft_channel_to(weft_team_peer(segment->team, to));
        segment->channels[to]->messages++;
        segment->channels[to]->bytes += bytes;
    }
}
