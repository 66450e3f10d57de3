// No rank knows what the others send each other. So in each step a rank posts an entry for every
// other, from its successor on, which says where the next piece of that one's block is. Its flag
// says whether it has more to give, and steps go on until no rank has.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/algorithm.h"
#include "modules/collective/pass.h"
#include "modules/collective/segment.h"

enum { ENTRY_BYTES = WEFT_FLAG_BYTES - sizeof(uint64_t) };

// Between two ranks it fits in the flag.
typedef struct {
    uint64_t block; // its bytes; or zero, if nothing of it goes in this step
    union {
        char data[ENTRY_BYTES]; // the whole of a short block
        struct {
            uint64_t place;        // of a block that is lent; otherwise zero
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

// The blocks that have pieces to go through this rank's area.
typedef struct {
    int count;
    size_t longest;
} staged_blocks;

// Completes the entries of the blocks that are short, lent or over.
static staged_blocks begin_entries(weft_pass *pass, entry *entries) {
    int others = pass->schedule->size - 1;
    staged_blocks staged = {0};
    for (int i = 0; i < others; i++) {
        weft_data block = block_for(pass, i + 1);
        entries[i].block = block.bytes > pass->done ? block.bytes : 0;
        if (entries[i].block <= ENTRY_BYTES) {
            weft_data_read(&block, 0, entries[i].data, entries[i].block);
            continue;
        }
        bool may_lend = !pass->call->in_place && block.bytes * others >= weft_least_lent();
        entries[i].place = may_lend ? weft_pass_lend(pass, block) : 0;
        if (!entries[i].place) {
            staged.count++;
            staged.longest = WEFT_MAX(staged.longest, block.bytes);
        } else if (pass->done) {
            entries[i].block = 0;
        }
    }
    return staged;
}

// In place, every rank must get through its blocks at the same rate.
static void stage_pieces(weft_pass *pass, entry *entries, staged_blocks staged) {
    weft_segment *segment = pass->segment;
    int others = segment->size - 1;
    int cells = pass->call->in_place ? others : staged.count;
    size_t stride = weft_cell_stride(staged.longest - pass->done, cells);
    size_t table = weft_round_up(others * sizeof(entry), WEFT_LINE);
    char *cell = weft_segment_area(segment, pass->schedule->rank, table + stride * cells);
    if (table + stride * cells <= WEFT_SLAB)
        cell += table;
    for (int i = 0; i < others; i++) {
        entry *each = &entries[i];
        if (each->block <= ENTRY_BYTES || each->place)
            continue;
        weft_data block = block_for(pass, i + 1);
        each->first = pass->done;
        each->bytes = WEFT_MIN(block.bytes - pass->done, stride);
        each->offset = (uint64_t)(cell - (char *)segment->region.memory);
        weft_segment_write(segment, cell, &block, each->first, each->bytes);
        cell += stride;
    }
    pass->done += stride;
    pass->more = pass->done < staged.longest;
}

static bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    const weft_call *call = pass->call;
    if (!weft_pass_may_post(pass, WEFT_SWAP_BUFFER))
        return false;
    bool is_first = !pass->done;
    entry *entries = entries_of(segment, schedule->rank);
    staged_blocks staged = begin_entries(pass, entries);
    pass->more = false;
    if (staged.count)
        stage_pieces(pass, entries, staged);
    if (!pass->more)
        pass->done = SIZE_MAX;
    weft_flag *flag = weft_segment_flag(segment, schedule->rank);
    flag->total = pass->more;
    weft_segment_advance(segment, &flag->step, segment->step);
    if (!is_first)
        return true;
    for (int rank = 0; rank < schedule->size; rank++) {
        size_t bytes = weft_buffer_block(&call->send, rank).bytes;
        if (bytes)
            weft_segment_count(segment, rank, bytes);
    }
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
    else if (given->place)
        weft_lent_read(&block, given->place);
    else if (given->first < block.bytes)
        weft_block_write(&block, given->first, (char *)pass->segment->region.memory + given->offset,
                         WEFT_MIN(given->bytes, block.bytes - given->first));
}

static bool take(weft_pass *pass) {
    const weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    if (!weft_pass_heard_all(pass, schedule->size))
        return false;
    for (int distance = 1; distance < schedule->size; distance++) {
        int rank = weft_around(schedule, schedule->rank, -distance);
        take_piece(pass, rank, &entries_of(segment, rank)[distance - 1]);
        pass->more |= weft_segment_flag(segment, rank)->total;
    }
    weft_segment_finish(segment, true);
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {.give = give, .take = take};
    bool entries_fit = schedule->size * sizeof(entry) <= WEFT_SLAB;
    return entries_fit && weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_alltoallv_direct = {
    .module = {.name = "direct",
               .summary = "Swaps uneven blocks through shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
