// The root runs ahead, so its copies overlap the others'. They take the length from its first flag,
// and so stay in step with it even if their own is wrong.
#include "base/base.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/segment.h"

// Only the root writes, so it takes the slabs of several ranks in turn; and, on each round of them,
// another part of each. Its lines have then left the readers' caches before it comes back to them.
static char *piece_address(const weft_segment *segment, int root, size_t total, size_t piece) {
    if (total <= WEFT_FLAG_BYTES)
        return weft_segment_data(segment, root, total);
    int lender = (int)(segment->step % WEFT_LEAST_SLABS >> __builtin_ctz(segment->depth));
    size_t offset = total > piece ? segment->step / WEFT_LEAST_SLABS * piece % WEFT_SLAB : 0;
    return weft_segment_data(segment, lender, total) + offset;
}

static void give(weft_schedule *schedule, weft_segment *segment, const weft_data *data) {
    size_t total = schedule->error ? 0 : data->bytes;
    size_t piece = weft_segment_piece(total), done = 0;
    do {
        weft_segment_claim(segment, schedule->rank, total);
        weft_segment_write(segment, piece_address(segment, schedule->rank, total, piece), data,
                           done, WEFT_MIN(piece, total - done));
        weft_segment_post(schedule, segment, total);
        weft_segment_finish(segment, false);
        done += piece;
    } while (done < total);
    weft_segment_prefetch(piece_address(segment, schedule->rank, total, piece), total);
    weft_segment_count(segment, WEFT_EVERYONE, total);
}

static void take(weft_schedule *schedule, weft_segment *segment, int root, const weft_data *data) {
    size_t total = weft_segment_read(schedule, segment, root, data->bytes);
    size_t piece = weft_segment_piece(total), done = 0;
    size_t kept = schedule->starved ? 0 : WEFT_MIN(total, data->bytes);
    do {
        weft_segment_read(schedule, segment, root, total);
        if (done < kept)
            weft_data_write(data, done, piece_address(segment, root, total, piece),
                            WEFT_MIN(piece, kept - done));
        weft_segment_finish(segment, false);
        done += piece;
    } while (done < total);
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    weft_segment *segment = weft_segment_for(schedule, call);
    if (!segment)
        return false;
    weft_data data = weft_buffer_data(&call->send);
    if (schedule->rank == call->root)
        give(schedule, segment, &data);
    else
        take(schedule, segment, call->root, &data);
    return true;
}

const weft_algorithm weft_bcast_direct = {
    .module = {.name = "direct",
               .summary = "Every rank copies from the root's shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
