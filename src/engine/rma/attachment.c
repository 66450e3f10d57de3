#include "engine/rma/attachment.h"

#include <inttypes.h>
#include <search.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/memcheck.h"
#include "engine/core/identity.h"
#include "engine/host/cross_memory.h"
#include "engine/host/memory.h"
#include "engine/rma/exposure.h"

enum { MOST_LISTED = 127 };

typedef struct {
    int64_t first, end;
    int place; // in the list, or -1
} range;

// The owner changes an entry while `end` is zero, and counts its changes in `version`.
typedef struct {
    _Atomic uint64_t version;
    _Atomic int64_t first, end;
    _Atomic uint64_t address; // of `first`, for engine/host/cross_memory.h
} listed_range;

typedef struct weft_attachment_list {
    _Atomic int count; // ever in use
    listed_range entries[MOST_LISTED];
} attachment_list;

static attachment_list *list_of(weft_window *window) {
    void *memory;
    if (window->listed || weft_job_can_move() || weft_under_memcheck ||
        weft_memory_alloc(sizeof(attachment_list), 0, &memory))
        return window->listed;
    window->listed = memory;
    window->listed->count = 0;
    window->exposure->attachments = weft_memory_offset(memory, sizeof(attachment_list));
    return window->listed;
}

static int add_to_list(weft_window *window, const range *new) {
    attachment_list *list = list_of(window);
    if (!list || new->end <= new->first)
        return -1;
    int place = 0;
    while (place < list->count && list->entries[place].end)
        place++;
    if (place == MOST_LISTED)
        return -1;
    listed_range *entry = &list->entries[place];
    uint64_t offset = weft_memory_offset((void *)new->first, (size_t)(new->end - new->first));
    entry->version++;
    entry->first = new->first;
    entry->address = offset ? offset | WEFT_IN_FILE : (uint64_t) new->first;
    entry->end = new->end;
    if (place == list->count)
        list->count++;
    return place;
}

uint64_t weft_target_find_attached(const weft_target *target, int64_t first, int64_t end) {
    uint64_t offset = target->exposure->attachments;
    attachment_list *list = offset ? (attachment_list *)weft_cross_memory_view(offset) : NULL;
    for (int place = 0; list && place < list->count; place++) {
        listed_range *entry = &list->entries[place];
        uint64_t version = entry->version;
        if (end > entry->end)
            continue;
        int64_t start = entry->first;
        uint64_t address = entry->address;
        if (start <= first && entry->version == version)
            return address + (uint64_t)(first - start);
    }
    return 0;
}

// Ranges that overlap count as equal. An empty one takes up its first address.
static int compare_ranges(const void *first, const void *second) {
    const range *a = first, *b = second;
    if (a->first < b->first)
        return a->end <= b->first ? -1 : 0;
    return b->first < a->first && b->end <= a->first;
}

static range *range_holding(const weft_window *window, int64_t address) {
    range **found = tfind(&(range){address, address, -1}, &window->attached, compare_ranges);
    return found ? *found : NULL;
}

static int check_dynamic(const weft_window *window) {
    if (window->flavour != WEFT_WINDOW_DYNAMIC)
        return weft_fail(WEFT_ERR_RMA_FLAVOR, "the window is not from MPI_Win_create_dynamic");
    return WEFT_OK;
}

int weft_window_attach(weft_window *window, void *base, int64_t bytes) {
    WEFT_TRY(check_dynamic(window));
    range wanted = {.first = (intptr_t)base};
    if (__builtin_add_overflow(wanted.first, bytes, &wanted.end) ||
        tfind(&wanted, &window->attached, compare_ranges))
        return weft_fail(WEFT_ERR_RMA_ATTACH,
                         "%" PRId64 " bytes at %p overlap memory that is already attached", bytes,
                         base);
    if (!base && !bytes)
        return WEFT_OK;
    range *kept = weft_alloc(sizeof *kept);
    *kept = wanted;
    kept->place = add_to_list(window, kept);
    if (!tsearch(kept, &window->attached, compare_ranges))
        weft_panic("out of memory");
    return WEFT_OK;
}

int weft_window_detach(weft_window *window, const void *base) {
    WEFT_TRY(check_dynamic(window));
    range *found = range_holding(window, (intptr_t)base);
    if (!found || found->first != (intptr_t)base)
        return base ? weft_fail(WEFT_ERR_BASE, "no memory is attached at %p", base) : WEFT_OK;
    if (found->place >= 0)
        window->listed->entries[found->place].end = 0;
    tdelete(found, &window->attached, compare_ranges);
    free(found);
    return WEFT_OK;
}

void weft_window_detach_all(weft_window *window) {
    tdestroy(window->attached, free);
    if (window->listed)
        weft_memory_free(window->listed);
}

typedef struct {
    const weft_window *window;
    int64_t base;
} attached_search;

// Says whether any of a run is not attached. It may span ranges that touch.
static int run_is_loose(void *context, int64_t offset, size_t bytes) {
    const attached_search *search = context;
    int64_t next = search->base + offset, end = next + (int64_t)bytes;
    while (next < end) {
        const range *found = range_holding(search->window, next);
        if (!found || found->end == next)
            return true;
        next = found->end;
    }
    return false;
}

int weft_window_check_attached(const weft_window *window, int64_t base, const weft_type *type,
                               size_t bytes, int64_t first, int64_t end) {
    if (window->any_address)
        return WEFT_OK;
    attached_search search = {window, base};
    if (run_is_loose(&search, first - base, (size_t)(end - first)) &&
        weft_type_walk(type, 0, bytes, run_is_loose, &search))
        return weft_fail(WEFT_ERR_RMA_RANGE,
                         "addresses %#" PRIx64 " to %#" PRIx64 " are not attached at rank %d",
                         (uint64_t)first, (uint64_t)end - 1, window->rank);
    return WEFT_OK;
}
