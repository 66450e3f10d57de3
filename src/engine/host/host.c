#include "engine/host/host.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/checksum.h"
#include "base/local_socket.h"
#include "base/processors.h"
#include "engine/core/helper.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/host/cross_memory.h"
#include "engine/host/extents.h"
#include "engine/host/topology.h"
#include "engine/peer/peer.h"

enum { CPU_WORDS = 128, JOIN_ATTEMPTS = 10000 };

// A region of which the host has one, or none if there was no room when it was first asked for.
typedef struct {
    bool asked_for;
    uint64_t offset;
} sole_region;

// The start of the file. The launcher's fence orders what is written here during the join before
// weft_host_find_members, so the atomics only need to be atomic.
typedef struct {
    uint64_t size;
    double quota;
    _Atomic uint64_t released;
    _Atomic uint64_t topology; // see weft_topology_join
    _Atomic int members;
    _Atomic bool may_fail_to_map;
    _Atomic unsigned long cpus[CPU_WORDS]; // the union of the members' affinity masks
    weft_mailbox mailboxes[WEFT_MAILBOXES];
    pthread_mutex_t mutex; // guards the rest
    sole_region segment_pool, block_pool;
    weft_extents unused;
} registry;

weft_host_state weft_host;

static int memory = -1;
static registry *shared;
static weft_watch listener = {.descriptor = -1};

static size_t whole_pages(size_t bytes) {
    return weft_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
}

int weft_host_descriptor(void) {
    return memory;
}

int weft_host_map(uint64_t offset, size_t bytes, void **address) {
    void *mapped = mmap(*address, bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | (*address ? MAP_FIXED : 0), memory, (off_t)offset);
    if (mapped == MAP_FAILED)
        return weft_fail(WEFT_ERR_NO_MEM, "cannot map %zu bytes of shared memory: %m", bytes);
    *address = mapped;
    return WEFT_OK;
}

void weft_host_map_privately(uint64_t offset, size_t bytes, void *address) {
    if (mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
             memory, (off_t)offset) == MAP_FAILED)
        munmap(address, bytes); // a crash is better than a write that others would see
}

// Zero unless at least `headroom` stays unused. It needs the mutex.
static uint64_t reserve(size_t bytes, uint64_t headroom) {
    if (bytes >= shared->size)
        return 0;
    bytes = whole_pages(bytes);
    uint64_t offset = 0;
    if (shared->unused.free_bytes >= bytes + headroom)
        weft_extents_take(&shared->unused, bytes, &offset);
    return offset;
}

int weft_host_reserve(size_t bytes, uint64_t *offset) {
    WEFT_HOLD(&shared->mutex);
    uint64_t start = reserve(bytes, 0);
    if (!start)
        return weft_fail(WEFT_ERR_NO_MEM,
                         "no room for %zu more bytes of shared memory; a limit on file size "
                         "(ulimit -f) also limits it",
                         bytes);
    *offset = start;
    return WEFT_OK;
}

static uint64_t reserve_if_roomy(size_t bytes) {
    return reserve(bytes, shared->size / 2);
}

uint64_t weft_host_reserve_if_roomy(size_t bytes) {
    WEFT_HOLD(&shared->mutex);
    return reserve_if_roomy(bytes);
}

static uint64_t reserve_once(sole_region *region, size_t bytes) {
    WEFT_HOLD(&shared->mutex);
    if (!region->asked_for)
        region->offset = reserve_if_roomy(bytes);
    region->asked_for = true;
    return region->offset;
}

uint64_t weft_host_segment_pool(size_t bytes) {
    return reserve_once(&shared->segment_pool, bytes);
}

uint64_t weft_host_block_pool(size_t bytes) {
    return reserve_once(&shared->block_pool, bytes);
}

// After MPI_Finalize the file is closed, and lasts only as long as its mappings.
void weft_host_release(uint64_t offset, size_t bytes) {
    if (!shared)
        return;
    bytes = whole_pages(bytes);
    // A region whose pages cannot be freed would not be zero for its next user.
    if (fallocate(memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes))
        return;
    atomic_fetch_add_explicit(&shared->released, bytes, memory_order_relaxed);
    WEFT_HOLD(&shared->mutex);
    if (!weft_extents_give(&shared->unused, offset, bytes))
        weft_panic("a region of shared memory was released twice");
}

uint64_t weft_host_released(void) {
    return atomic_load_explicit(&shared->released, memory_order_relaxed);
}

void weft_host_save(uint64_t offset, char *copy, size_t bytes) {
    off_t end = (off_t)(offset + bytes);
    for (off_t at = (off_t)offset; (at = lseek(memory, at, SEEK_DATA)) >= 0 && at < end;) {
        off_t hole = lseek(memory, at, SEEK_HOLE);
        ssize_t got = pread(memory, copy + (at - offset), (size_t)(WEFT_MIN(hole, end) - at), at);
        if (got <= 0)
            weft_panic("cannot read shared memory: %m");
        at += got;
    }
}

void weft_host_load(uint64_t offset, const char *copy, size_t bytes) {
    size_t page = whole_pages(1);
    for (size_t done = 0; done < bytes; done += page) {
        const char *next = copy + done;
        if ((*next || memcmp(next, next + 1, page - 1)) &&
            pwrite(memory, next, page, (off_t)(offset + done)) != (ssize_t)page)
            weft_panic("cannot write shared memory: %m");
    }
}

static void hand_out_memory(weft_watch *watch) {
    int caller = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC);
    if (caller < 0)
        return;
    if (weft_local_is_owner(caller))
        weft_local_give_descriptor(caller, memory);
    close(caller);
}

static int create_memory(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    uint64_t size = WEFT_MIN(limit.rlim_cur, (uint64_t)1 << 62);
    if (size <= whole_pages(sizeof *shared))
        return weft_fail(WEFT_ERR_SYSTEM, "the limit on file size (ulimit -f) leaves no room for "
                                          "shared memory; raise it");
    memory = memfd_create("weft", MFD_CLOEXEC);
    if (memory < 0 || ftruncate(memory, (off_t)size))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot create shared memory: %m");
    WEFT_TRY(weft_host_map(0, sizeof *shared, (void **)&shared));
    shared->size = size;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&shared->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    uint64_t start = whole_pages(sizeof *shared);
    weft_extents_give(&shared->unused, start, size - start);
    shared->quota = weft_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return WEFT_OK;
}

static int open_listener(int socket) {
    listener = (weft_watch){socket, EPOLLIN, hand_out_memory};
    if (listen(socket, WEFT_MAILBOXES))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot listen for the ranks of this host: %m");
    if (memory < 0)
        WEFT_TRY(create_memory());
    return weft_helper_watch(&listener);
}

static int fetch_memory(int socket, const weft_local_address *address) {
    // The first rank may have taken the name and not yet be listening.
    for (int attempt = 0; weft_local_connect(socket, address); attempt++) {
        if (errno != ECONNREFUSED || attempt == JOIN_ATTEMPTS)
            return weft_fail(WEFT_ERR_SYSTEM, "cannot reach the first rank on this host: %m");
        usleep(1000);
    }
    if (!weft_local_is_owner(socket))
        return weft_fail(WEFT_ERR_SYSTEM, "another user holds this job's socket");
    memory = weft_local_take_descriptor(socket);
    if (memory < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "the first rank on this host gave no shared memory");
    return weft_host_map(0, sizeof *shared, (void **)&shared);
}

// Whoever binds the name first makes the memory. So ranks share a host if they have both the same
// host name and the same network namespace, and no name is ever resolved.
static int find_memory(void) {
    if (weft_self.boot.size == 1)
        return memory < 0 ? create_memory() : WEFT_OK;
    uint64_t host = weft_checksum(weft_self.host, strlen(weft_self.host), 0);
    weft_local_address address =
        weft_local_name("weft/%" PRIx64 "/host/%" PRIx64, weft_self.job, host);
    int meeting = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (meeting < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a socket: %m");
    if (!weft_local_bind(meeting, &address))
        return open_listener(meeting);
    int error = memory < 0 ? fetch_memory(meeting, &address) : WEFT_OK;
    close(meeting);
    return error;
}

int weft_host_keep_listener(void) {
    return listener.descriptor < 0 ? find_memory() : WEFT_OK;
}

static int take_mailbox(void) {
    for (int member = weft_self.moves ? atomic_load(&shared->members) : 0; member-- > 0;) {
        int32_t nobody = -1;
        if (member < WEFT_MAILBOXES &&
            atomic_compare_exchange_strong(&shared->mailboxes[member].rank, &nobody,
                                           weft_self.boot.rank))
            return member;
    }
    return atomic_fetch_add(&shared->members, 1);
}

bool weft_job_may_span_hosts(void) {
    return weft_host.ranks < weft_self.boot.size || weft_job_can_move();
}

weft_mailbox *weft_host_mailbox(uint32_t number) {
    return &shared->mailboxes[number];
}

int weft_host_join(void) {
    WEFT_TRY(find_memory());
    int member = take_mailbox();
    if (member >= WEFT_MAILBOXES)
        return weft_fail(WEFT_ERR_OTHER, "a host can hold at most %d ranks of a job",
                         WEFT_MAILBOXES);
    weft_mailbox *mailbox = weft_host.mailbox = &shared->mailboxes[member];
    mailbox->rank = weft_self.boot.rank;
    weft_sleeper.asleep = &mailbox->asleep;
    mailbox->pid = getpid();
    mailbox->number = (uint32_t)member;
    mailbox->job = weft_self.job;
    mailbox->address = (uintptr_t)mailbox;

    unsigned long cpus[CPU_WORDS] = {0};
    sched_getaffinity(0, sizeof cpus, (cpu_set_t *)cpus);
    for (int i = 0; i < CPU_WORDS; i++)
        if (cpus[i])
            atomic_fetch_or(&shared->cpus[i], cpus[i]);
    struct rlimit address_space;
    getrlimit(RLIMIT_AS, &address_space);
    if (address_space.rlim_cur != RLIM_INFINITY)
        atomic_store(&shared->may_fail_to_map, true);
    return weft_topology_join(&shared->topology);
}

void weft_host_find_members(void) {
    weft_host.ranks = 0;
    for (int i = atomic_load(&shared->members); i-- > 0;) {
        weft_mailbox *mailbox = &shared->mailboxes[i];
        if (mailbox->rank < 0)
            continue;
        weft_host.ranks++;
        weft_peers[mailbox->rank].mailbox = mailbox;
        weft_peers[mailbox->rank].locality = mailbox == weft_host.mailbox ? WEFT_SELF : WEFT_HOST;
    }
    int cores = 0;
    for (int i = 0; i < CPU_WORDS; i++)
        cores += __builtin_popcountl(atomic_load(&shared->cpus[i]));
    weft_host.may_fail_to_map = atomic_load(&shared->may_fail_to_map);
    weft_host.rationed = shared->quota < WEFT_MIN(cores, weft_host.ranks);
    weft_crowded = weft_host.rationed || cores < weft_host.ranks;
}

void weft_host_depart(void) {
    weft_mailbox *mailbox = weft_host.mailbox;
    mailbox->windows = 0;
    mailbox->asleep = 0;
    mailbox->rank = -1;
    weft_topology_depart();
    if (listener.descriptor >= 0)
        weft_helper_unwatch(&listener);
    weft_host_leave();
}

void weft_host_leave(void) {
    if (listener.descriptor >= 0)
        close(listener.descriptor);
    weft_cross_memory_drop_views();
    weft_topology_leave();
    munmap(shared, sizeof *shared);
    close(memory);
    listener.descriptor = memory = -1;
    shared = NULL;
    weft_host.mailbox = NULL;
}
