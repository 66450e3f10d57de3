#include "engine/migrate/remap.h"

#include <sys/mman.h>

#include "base/list.h"
#include "engine/host/host.h"
#include "engine/host/memory.h"
#include "engine/rma/exposure.h"
#include "engine/rma/rma.h"
#include "engine/rma/window.h"

static int failure;

static bool shares_memory(const weft_window *window) {
    return window->shares && window->shares->memory;
}

// The first rank of a shared window takes all of it along. For the other ranks' mappings of it,
// `on_borrowed` is called instead, unless it is NULL.
static void each_region(weft_memory_callback *on_owned, weft_memory_callback *on_borrowed) {
    weft_memory_each(on_owned);
    weft_exposures_move();
    weft_list_each_of (weft_window, window, &weft_windows, member) {
        weft_memory_callback *callback = window->rank == 0 ? on_owned : on_borrowed;
        if (shares_memory(window) && callback)
            callback(window->shares->memory, window->shares->bytes, &window->shares->offset);
    }
}

// Keeps the addresses, until the first rank has brought the contents.
static void blank(char *start, size_t bytes, uint64_t *offset) {
    (void)offset;
    if (mmap(start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        weft_panic("cannot let go of a shared window: %m");
}

// Looking for each first rank now leaves room to remember it, which weft_remap_share will need.
void weft_remap_prepare(void) {
    weft_memory_trim();
    weft_list_each_of (weft_window, window, &weft_windows, member)
        if (shares_memory(window))
            weft_exposure_find(window, 0);
}

static void make_private(char *start, size_t bytes, uint64_t *offset) {
    char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        weft_panic("no memory for a copy of %zu shared bytes: %m", bytes);
    weft_host_save(*offset, copy, bytes);
    if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
        weft_panic("cannot make %zu shared bytes private: %m", bytes);
    weft_host_release(*offset, bytes);
}

void weft_remap_out(void) {
    each_region(make_private, blank);
}

static void make_shared(char *start, size_t bytes, uint64_t *offset) {
    if (!failure)
        failure = weft_host_reserve(bytes, offset);
    if (failure)
        return;
    weft_host_load(*offset, start, bytes);
    failure = weft_host_map(*offset, bytes, (void **)&start);
}

int weft_remap_in(void) {
    each_region(make_shared, NULL);
    weft_list_each_of (weft_window, window, &weft_windows, member)
        if (!failure)
            weft_exposure_place(window);
    return failure;
}

int weft_remap_share(void) {
    weft_list_each_of (weft_window, window, &weft_windows, member) {
        if (!shares_memory(window) || !window->rank)
            continue;
        const weft_exposure *first = weft_exposure_find(window, 0);
        if (!first)
            return weft_fail(WEFT_ERR_OTHER, "the ranks of a shared window have parted");
        struct weft_shares *shares = window->shares;
        shares->offset = first->offset;
        WEFT_TRY(weft_host_map(shares->offset, shares->bytes, (void **)&shares->memory));
        weft_exposure_place(window);
    }
    return WEFT_OK;
}
