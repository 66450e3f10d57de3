// A rank packs the blocks from its own onwards, and in each round appends as many again.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "modules/collective/algorithm.h"

// Rules for allgatherv see no sizes, but every rank can add its blocks up.
enum { MOST_UNEVEN_BYTES = 128 << 10 };

// The bytes in `count` blocks, from the one that is `first` places after this rank's.
static size_t bytes_in(const weft_schedule *schedule, const weft_buffer *buffer, int first,
                       int count) {
    if (!buffer->blocks)
        return count * weft_buffer_data(buffer).bytes;
    size_t bytes = 0;
    for (int i = first; i < first + count; i++)
        bytes += weft_buffer_block(buffer, weft_around(schedule, schedule->rank, i)).bytes;
    return bytes;
}

static void unpack(weft_schedule *schedule, const weft_buffer *buffer, weft_data all) {
    size_t offset = 0;
    for (int done = 0, blocks; done < schedule->size; done += blocks) {
        int rank = weft_around(schedule, schedule->rank, done);
        blocks = buffer->blocks ? 1 : schedule->size - WEFT_MAX(rank, done);
        weft_data place = buffer->blocks ? weft_buffer_block(buffer, rank)
                                         : weft_buffer_range(buffer, rank, blocks);
        weft_schedule_copy(schedule, place, weft_data_slice(all, offset, place.bytes));
        offset += place.bytes;
    }
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    int rank = schedule->rank, size = schedule->size;
    const weft_buffer *buffer = &call->receive;
    size_t total = bytes_in(schedule, buffer, 0, size);
    if (buffer->blocks && total > MOST_UNEVEN_BYTES)
        return false;
    weft_data all = weft_schedule_bytes(schedule, total);
    size_t held = bytes_in(schedule, buffer, 0, 1);
    weft_schedule_copy(schedule, weft_data_slice(all, 0, held), weft_buffer_data(&call->send));
    for (int distance = 1; distance < size; distance *= 2) {
        int count = WEFT_MIN(distance, size - distance);
        size_t more = bytes_in(schedule, buffer, distance, count);
        weft_schedule_exchange(schedule, weft_around(schedule, rank, -distance),
                               weft_data_slice(all, 0, bytes_in(schedule, buffer, 0, count)),
                               weft_around(schedule, rank, distance),
                               weft_data_slice(all, held, more));
        held += more;
    }
    unpack(schedule, buffer, all);
    return true;
}

const weft_algorithm weft_allgather_bruck = {
    .module = {.name = "bruck", .summary = "Doubles the blocks that each rank holds in each round"},
    .list = list};
