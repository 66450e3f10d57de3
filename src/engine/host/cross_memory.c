#include "engine/host/cross_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "base/copy.h"
#include "base/memcheck.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"
#include "engine/host/memory.h"
#include "engine/peer/peer.h"

// A read fault maps the pages that are FAULT_AROUND bytes round it, and a write fault only its own.
enum { VIEW_BYTES = 64 << 20, VIEWS = 1024, FAULT_AROUND = 64 << 10 };

// Views overlap, so that a short range always lies within one.
enum { MAPPED_BYTES = VIEW_BYTES + WEFT_VIEW_REACH };

// A view keeps the page tables of regions that have been released. So views are dropped each time
// that this much has been, which costs little beside faulting so much in.
enum { RELEASED_BETWEEN_DROPS = 128 << 20 };

// Stretches of the file, which are mapped when first needed and kept.
static struct view {
    uint64_t start;
    char *memory;
} views[VIEWS];

// Under a limit on address space (ulimit -v), there are as many views as fit in an eighth of it, or
// one.
static char *view_of(uint64_t offset) {
    static size_t usable;
    if (!usable) {
        struct rlimit limit;
        getrlimit(RLIMIT_AS, &limit);
        usable = WEFT_MAX(WEFT_MIN(limit.rlim_cur / 8 / VIEW_BYTES, (rlim_t)VIEWS), 1);
    }
    struct view *view = &views[offset / VIEW_BYTES % usable];
    uint64_t start = offset - offset % VIEW_BYTES;
    if (!view->memory || view->start != start) {
        if (!view->memory)
            view->memory = weft_memory_place_for(start, MAPPED_BYTES);
        view->start = UINT64_MAX;
        if (weft_host_map(start, MAPPED_BYTES, (void **)&view->memory))
            return NULL;
        madvise(view->memory, MAPPED_BYTES, MADV_DONTDUMP); // a dump would commit every page
        view->start = start;
    }
    return view->memory + (offset - start);
}

void weft_cross_memory_drop_views(void) {
    for (struct view *view = views; view < views + VIEWS; view++) {
        if (view->memory) {
            munmap(view->memory, MAPPED_BYTES);
            view->memory = NULL;
        }
    }
}

static void drop_stale_views(void) {
    static uint64_t released_at_drop;
    uint64_t released = weft_host_released();
    if (released - released_at_drop < RELEASED_BETWEEN_DROPS)
        return;
    released_at_drop = released;
    weft_cross_memory_drop_views();
}

const char *weft_cross_memory_view(uint64_t offset) {
    drop_stale_views();
    return view_of(offset);
}

static bool copy_in_file(char *local, uint64_t offset, size_t bytes, bool writing) {
    drop_stale_views();
    for (size_t done = 0, part; done < bytes; done += part) {
        part = WEFT_MIN(bytes - done, VIEW_BYTES - (offset + done) % VIEW_BYTES);
        char *there = view_of(offset + done);
        if (!there)
            return false;
        for (size_t at = 0; writing && at < part; at += FAULT_AROUND)
            (void)*(volatile char *)(there + at);
        if (writing)
            weft_copy(there, local + done, part);
        else
            weft_copy(local + done, there, part);
        weft_mark_initialised(there, part);
    }
    return true;
}

// A rank that can move keeps no views, since its image would hold them.
uint64_t weft_cross_memory_address(int peer, const void *local, size_t bytes) {
    bool viewed = weft_peers[peer].locality == WEFT_HOST && !weft_job_can_move();
    uint64_t offset = viewed ? weft_memory_offset(local, bytes) : 0;
    return offset ? offset | WEFT_IN_FILE : (uintptr_t)local;
}

// The kernel moves less than 2 GiB in a call.
static bool copy_by_kernel(pid_t pid, void *local, uint64_t remote, size_t bytes, bool writing) {
    for (size_t done = 0; done < bytes;) {
        struct iovec here = {(char *)local + done, bytes - done};
        struct iovec there = {(void *)(uintptr_t)(remote + done), bytes - done};
        ssize_t moved = writing ? process_vm_writev(pid, &here, 1, &there, 1, 0)
                                : process_vm_readv(pid, &here, 1, &there, 1, 0);
        if (moved <= 0)
            return false;
        done += (size_t)moved;
    }
    return true;
}

// Across process id namespaces the peer's number may name someone else, even this process, so the
// first use checks that the peer's mailbox is where the peer said.
static bool kernel_can_copy(weft_peer *peer) {
    const weft_mailbox *mailbox = peer->mailbox;
    if (!mailbox)
        return false;
    if (!peer->kernel_copies) {
        weft_mailbox seen = {0};
        bool same = mailbox->pid != weft_host.mailbox->pid &&
                    copy_by_kernel(mailbox->pid, &seen, mailbox->address, sizeof seen, false) &&
                    seen.job == mailbox->job && seen.rank == mailbox->rank;
        peer->kernel_copies = same ? 1 : -1;
    }
    return peer->kernel_copies > 0;
}

bool weft_cross_memory_copy(int peer, void *local, uint64_t remote, size_t bytes, bool writing) {
    weft_peer *other = &weft_peers[peer];
    if (remote & WEFT_IN_FILE)
        return copy_in_file(local, remote - WEFT_IN_FILE, bytes, writing);
    if (other->locality != WEFT_SELF)
        return kernel_can_copy(other) &&
               copy_by_kernel(other->mailbox->pid, local, remote, bytes, writing);
    weft_copy(local, (void *)(uintptr_t)remote, bytes);
    return true;
}
