// The root runs ahead, so its copies overlap the others'. They take the length from its first flag,
// and so stay in step with it even if their own is wrong.
#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"
#include "base/portable.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/data.h"
#include "engine/core/slot.h"
#include "modules/collective/pass.h"
#include "modules/collective/segment.h"

// Only the root writes, so it takes the slabs of several ranks in turn; and, on each round of them,
// another part of each. Its lines have then left the readers' caches before it comes back to them.
// Persistent requests may be many, and keep to the start of each slab.
WEFT_INLINE bool uses_whole_slabs(const weft_pass *pass, size_t total, size_t piece) {
    return total > piece && !pass->schedule->recording;
}

WEFT_INLINE char *piece_address(const weft_pass *pass, size_t total, size_t piece) {
    const weft_segment *segment = pass->segment;
    if (total <= WEFT_FLAG_BYTES)
        return weft_segment_data(segment, pass->call->root, total);
    int owner = (int)(segment->step % WEFT_LEAST_SLABS >> __builtin_ctz(segment->depth));
    char *slab = weft_segment_data(segment, owner, total);
    if (!uses_whole_slabs(pass, total, piece) || segment->stand_in_slab)
        return slab;
    return slab + segment->step / WEFT_LEAST_SLABS * piece % WEFT_SLAB;
}

// Otherwise the first hundreds of steps would each take page faults. It is only a hint.
static WEFT_COLD void populate_slabs(weft_segment *segment) {
    size_t before = (uintptr_t)segment->slabs % getpagesize();
    madvise(segment->slabs - before, before + (size_t)WEFT_LEAST_SLABS * WEFT_SLAB,
            MADV_POPULATE_WRITE);
    segment->slabs_populated = true;
}

static inline bool give(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    int root = pass->call->root;
    weft_segment_begin_one_way(segment, root);
    if (schedule->rank != root)
        return true;
    weft_data data = weft_buffer_data(&pass->call->send);
    size_t total = schedule->error ? 0 : data.bytes;
    size_t piece = weft_segment_piece(total);
    if (!weft_pass_may_post(pass, WEFT_MIN(total, piece)))
        return false;
    if (uses_whole_slabs(pass, total, piece) && !segment->slabs_populated)
        populate_slabs(segment);
    weft_segment_write(segment, piece_address(pass, total, piece), &data, pass->done,
                       WEFT_MIN(piece, total - pass->done));
    weft_segment_post(schedule, segment, total);
    weft_segment_fetch_to_post(segment, root);
    weft_segment_finish(segment, false);
    pass->done += piece;
    pass->more = pass->done < total;
    if (!pass->more) {
        weft_segment_prefetch(piece_address(pass, total, piece), total);
        weft_segment_count(segment, WEFT_EVERYONE, total);
    }
    return true;
}

static inline bool take(weft_pass *pass) {
    weft_schedule *schedule = pass->schedule;
    weft_segment *segment = pass->segment;
    int root = pass->call->root;
    if (schedule->rank == root)
        return true;
    if (!weft_pass_heard(pass, root))
        return false;
    weft_segment_fetch_to_read(segment, root);
    weft_data data = weft_buffer_data(&pass->call->send);
    size_t total = weft_segment_check(schedule, segment, root, data.bytes);
    size_t piece = weft_segment_piece(total);
    data.bytes = schedule->starved ? 0 : WEFT_MIN(total, data.bytes);
    if (pass->done < data.bytes)
        weft_data_write(&data, pass->done, piece_address(pass, total, piece),
                        WEFT_MIN(piece, data.bytes - pass->done));
    weft_segment_finish(segment, false);
    pass->done += piece;
    pass->more = pass->done < total;
    return true;
}

static bool list(weft_schedule *schedule, const weft_call *call) {
    static const weft_stages stages = {.give = give, .take = take};
    return weft_pass_list(schedule, call, &stages);
}

const weft_algorithm weft_bcast_direct = {
    .module = {.name = "direct",
               .summary = "Every rank copies from the root's shared memory",
               .needs = WEFT_SAME_HOST},
    .list = list};
