// No rank knows what the others send each other. So in each step a rank posts an entry for every
// other, from its successor on, which says where the next piece of that one's block is. Its flag
// says whether it has more to give, and steps go on until no rank has.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/cells.h"
#include "modules/collective/pass.h"
#include "modules/collective/push.h"
#include "modules/collective/segment.h"

enum { ENTRY_BYTES = WEFT_FLAG_BYTES - sizeof(uint64_t) };

// Between two ranks it fits in the flag.
typedef struct {
    uint64_t block; // its bytes; or zero, if nothing of it goes in this step
    union {
        char data[ENTRY_BYTES]; // the whole of a short block
        struct {
            uint64_t first, bytes; // the piece
            uint64_t offset;       // from the start of the segment
        };
    };
} entry;

static entry *entries_of(const weft_segment *segment, int rank) {
    return (entry *)weft_segment_area(segment, rank, (segment->size - 1) * sizeof(entry));
}

static weft_data block_for(const weft_pass *pass, int distance) {
    const weft_schedule *schedule = pass->schedule;
    return weft_buffer_block(&pass->call->send, weft_around(schedule, schedule->rank, distance));
}

// The blocks that go in pieces.
typedef struct {
    int count;
    size_t longest;
} long_blocks;

// Completes the entries of the blocks that are short, or over.
static long_blocks begin_entries(const weft_pass *pass, entry *entries) {
    long_blocks left = {0};
    for (int i = 0; i < pass->schedule->size - 1; i++) {
        weft_data block = block_for(pass, i + 1);
        size_t bytes = block.bytes > pass->done ? block.bytes : 0;
        entries[i].block = bytes;
        if (bytes > ENTRY_BYTES) {
            left.count++;
            left.longest = WEFT_MAX(left.longest, bytes);
        } else if (bytes) {
            weft_data_read(&block, 0, entries[i].data, bytes);
        }
    }
    return left;
}

// A few long blocks share this rank's area between them, and so need fewer steps than in pair
// cells. But in place, every rank must get through its blocks at the same rate.
static void give_pieces(weft_pass *pass, entry *entries, long_blocks left) {
    const weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    int others = schedule->size - 1;
    bool are_few = 2 * left.count <= others && !pass->call->in_place;
    int cells = are_few ? left.count : others;
    size_t stride = weft_cell_stride(left.longest - pass->done, cells);
    bool trades = !are_few && weft_suits_pair_cells(segment, stride);
    size_t table = weft_round_up(others * sizeof(entry), WEFT_LINE);
    size_t area = table + stride * cells;
    char *next = weft_segment_area(segment, schedule->rank, area) + (area <= WEFT_SLAB ? table : 0);
    for (int i = 0; i < others; i++) {
        weft_data block = block_for(pass, i + 1);
        if (block.bytes <= WEFT_MAX(pass->done, (size_t)ENTRY_BYTES))
            continue;
        int to = weft_around(schedule, schedule->rank, i + 1);
        char *cell = trades ? weft_pair_cell(segment, schedule->rank, to) : next;
        size_t bytes = WEFT_MIN(block.bytes - pass->done, stride);
        weft_data_read(&block, pass->done, cell, bytes);
        entries[i].first = pass->done;
        entries[i].bytes = bytes;
        entries[i].offset = (uint64_t)(cell - (char *)segment->region.memory);
        next += stride;
    }
    pass->done += stride;
}

static size_t bytes_arriving(const weft_pass *pass) {
    size_t bytes = 0;
    for (int rank = 0; rank < pass->schedule->size; rank++) {
        const weft_block *block = &pass->call->receive.blocks[rank];
        if (rank != pass->schedule->rank)
            bytes += (size_t)(block->count * block->type->size);
    }
    return bytes;
}

static inline bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    const weft_call *call = pass->call;
    weft_segment_begin_exchange(segment);
    if (!weft_pass_may_post(pass, WEFT_SWAP_BUFFER))
        return false;
    if (weft_push_offer(pass, bytes_arriving(pass)))
        return true;
    bool is_first = !pass->done;
    entry *entries = entries_of(segment, schedule->rank);
    long_blocks left = begin_entries(pass, entries);
    if (left.count)
        give_pieces(pass, entries, left);
    pass->more = pass->done < left.longest;
    if (!pass->more)
        pass->done = SIZE_MAX;
    weft_flag *flag = weft_segment_flag(segment, schedule->rank);
    flag->total = pass->more;
    weft_segment_advance(segment, &flag->step, segment->step);
    if (is_first)
        weft_schedule_copy_now(schedule, weft_buffer_block(&call->receive, schedule->rank),
                               weft_buffer_block(&call->send, schedule->rank));
    return true;
}

// As with messages, a block may be shorter than its buffer, and an empty buffer expects none.
static void take_piece(weft_pass *pass, int rank, const entry *given) {
    weft_data block = weft_buffer_block(&pass->call->receive, rank);
    if (!block.bytes)
        return;
    if (given->block > block.bytes)
        weft_schedule_mismatch(pass->schedule, rank, given->block, block.bytes);
    block.bytes = WEFT_MIN(block.bytes, given->block);
    if (given->block <= ENTRY_BYTES)
        weft_data_write(&block, 0, given->data, block.bytes);
    else if (given->first < block.bytes)
        weft_block_write(&block, given->first, (char *)pass->segment->region.memory + given->offset,
                         WEFT_MIN(given->bytes, block.bytes - given->first));
}

static inline bool take(weft_pass *pass) {
    if (weft_unlikely(pass->offers))
        return weft_push_take(pass);
    const weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    for (int distance = 1; distance < schedule->size; distance++) {
        int rank = weft_around(schedule, schedule->rank, -distance);
        take_piece(pass, rank, &entries_of(segment, rank)[distance - 1]);
        pass->more |= weft_segment_flag(segment, rank)->total;
    }
    weft_trade_pair_cells(segment);
    weft_segment_finish(segment, true);
    for (int rank = 0; !pass->more && rank < schedule->size; rank++) {
        size_t bytes = weft_buffer_block(&pass->call->send, rank).bytes;
        if (bytes)
            weft_segment_count(segment, rank, bytes);
    }
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {give, weft_push_combine, take};
    bool entries_fit = schedule->size * sizeof(entry) <= WEFT_SLAB;
    return entries_fit && weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_alltoallv_direct = {
    .module = {.name = "direct",
               .summary = "Swaps uneven blocks through shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
