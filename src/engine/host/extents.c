#include "engine/host/extents.h"

#include <string.h>

static void remove_at(weft_extents *extents, uint32_t index) {
    weft_extent *gone = &extents->free[index];
    extents->count--;
    memmove(gone, gone + 1, (extents->count - index) * sizeof *gone);
}

static void insert_at(weft_extents *extents, uint32_t index, weft_extent extent) {
    weft_extent *place = &extents->free[index];
    memmove(place + 1, place, (extents->count - index) * sizeof *place);
    *place = extent;
    extents->count++;
}

bool weft_extents_take(weft_extents *extents, uint64_t bytes, uint64_t *start) {
    for (uint32_t i = 0; i < extents->count; i++) {
        weft_extent *extent = &extents->free[i];
        if (extent->end - extent->start < bytes)
            continue;
        *start = extent->start;
        extent->start += bytes;
        extents->free_bytes -= bytes;
        if (extent->start == extent->end)
            remove_at(extents, i);
        return true;
    }
    return false;
}

static uint32_t count_starting_before(const weft_extents *extents, uint64_t offset) {
    uint32_t low = 0, high = extents->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (extents->free[middle].start < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool weft_extents_give(weft_extents *extents, uint64_t start, uint64_t bytes) {
    uint64_t end = start + bytes;
    uint32_t index = count_starting_before(extents, start);
    weft_extent *before = index > 0 ? &extents->free[index - 1] : NULL;
    weft_extent *after = index < extents->count ? &extents->free[index] : NULL;
    if ((before && before->end > start) || (after && after->start < end))
        return false;

    bool joins_before = before && before->end == start;
    bool joins_after = after && after->start == end;
    if (joins_before && joins_after) {
        before->end = after->end;
        remove_at(extents, index);
    } else if (joins_before) {
        before->end = end;
    } else if (joins_after) {
        after->start = start;
    } else if (extents->count < WEFT_MOST_EXTENTS) {
        insert_at(extents, index, (weft_extent){start, end});
    } else {
        return true;
    }
    extents->free_bytes += bytes;
    return true;
}
