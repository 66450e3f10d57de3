#include "engine/host/fork.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "base/copy.h"
#include "base/error.h"
#include "engine/host/host.h"
#include "engine/host/memory.h"

typedef struct {
    char *start, *copy;
    size_t bytes;
} snapshot;

pthread_mutex_t weft_fork_mutex = PTHREAD_MUTEX_INITIALIZER;
bool weft_forked;
void (*weft_each_window_mapping)(weft_mapping_callback *callback, bool own);

static WEFT_ARRAY(snapshot) snapshots;

// Widens a range, and its offset in the host's file, to whole pages.
static void widen(char **start, size_t *bytes, uint64_t *offset) {
    size_t before = (uintptr_t)*start % getpagesize();
    *start -= before;
    *offset -= before;
    *bytes = weft_round_up(before + *bytes, getpagesize());
}

// Without room for a copy, the child has to do with a private mapping.
static void take_snapshot(char *start, size_t bytes, uint64_t offset) {
    widen(&start, &bytes, &offset);
    char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (copy == MAP_FAILED)
        return;
    if (weft_host.mailbox)
        weft_host_save(offset, copy, bytes);
    else
        weft_copy(copy, start, bytes);
    WEFT_PUSH(snapshots, (snapshot){start, copy, bytes});
}

static void snapshot_block(char *start, size_t bytes, uint64_t *offset) {
    take_snapshot(start, bytes, *offset);
}

static void before_fork(void) {
    pthread_mutex_lock(&weft_fork_mutex);
    if (weft_forked)
        return;
    weft_memory_each_in_use(snapshot_block);
    if (weft_each_window_mapping)
        weft_each_window_mapping(take_snapshot, true);
}

static void end_fork(void) {
    WEFT_CLEAR(snapshots);
    pthread_mutex_unlock(&weft_fork_mutex);
}

static void in_parent(void) {
    for (size_t i = 0; i < snapshots.count; i++)
        munmap(snapshots.items[i].copy, snapshots.items[i].bytes);
    end_fork();
}

static void map_privately(char *start, size_t bytes, uint64_t offset) {
    widen(&start, &bytes, &offset);
    weft_host_map_privately(offset, bytes, start);
}

static void map_block_privately(char *start, size_t bytes, uint64_t *offset) {
    map_privately(start, bytes, *offset);
}

static void in_child(void) {
    if (!weft_forked && weft_host.mailbox) {
        if (weft_each_window_mapping)
            weft_each_window_mapping(map_privately, false);
        weft_memory_each(map_block_privately);
    }
    for (size_t i = 0; i < snapshots.count; i++) {
        const snapshot *each = &snapshots.items[i];
        mremap(each->copy, each->bytes, each->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, each->start);
    }
    weft_forked = true;
    end_fork();
}

static void register_handlers(void) {
    if (pthread_atfork(before_fork, in_parent, in_child))
        weft_panic("out of memory");
}

void weft_fork_watch(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handlers);
}
