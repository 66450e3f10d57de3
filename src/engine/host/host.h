// The memory that a job's ranks share on one host.
//
// It is one sparse anonymous file, handed from rank to rank over a socket. So it needs no room in
// /dev/shm, only touched pages are committed, and it vanishes with the last rank however that
// ends. A region of it is named by its offset, which means the same to every rank on the host.
#pragma once

#include "base/base.h"
#include "base/error.h"

enum { WEFT_MAILBOXES = 8192, WEFT_TICKETS = 32 };

// One for each rank on the host.
typedef struct weft_mailbox {
    // Set by the owner before it sleeps, and cleared by whoever wakes it.
    _Alignas(WEFT_LINE) _Atomic uint32_t asleep;
    _Atomic int32_t rank; // negative while nobody owns it
    int32_t pid;
    uint32_t number; // among the host's
    uint64_t job;
    uint64_t address;          // of this mailbox in its owner, to check that `pid` is the owner
    _Atomic uint64_t arrivals; // the shm transport's stack of frames and new rings
    _Atomic uint64_t inbox;    // the region that holds those frames, or zero
    _Atomic uint64_t windows;  // the region that lists its windows (engine/rma/exposure.h), or zero
    _Alignas(2 * WEFT_LINE) _Atomic uint32_t tickets[WEFT_TICKETS]; // of single-copy's open offers
} weft_mailbox;

typedef struct {
    weft_mailbox *mailbox; // this rank's
    int ranks;             // on this host
    bool may_fail_to_map;  // some rank has a limit on its address space
    bool rationed;         // a CPU quota is what makes it weft_crowded, so even yielding costs
} weft_host_state;

extern weft_host_state weft_host;

// Whether the job has ranks on other hosts, or may come to have.
bool weft_job_may_span_hosts(void);

weft_mailbox *weft_host_mailbox(uint32_t number);

// Start-up: every rank joins, and after a fence each counts who is there.
int weft_host_join(void);
void weft_host_find_members(void);
void weft_host_leave(void);

// A rank that moves gives up its place and leaves. Then every rank that stays offers to listen
// for newcomers, in case the one that did so has gone. That may be done on the helper thread.
void weft_host_depart(void);
int weft_host_keep_listener(void);

int weft_host_descriptor(void);

// Reserves a zeroed, page-aligned region. Offsets are never zero.
int weft_host_reserve(size_t bytes, uint64_t *offset);

// The same for what a job can do without: gives zero rather than fill more than half of a file
// whose size is limited (ulimit -f).
uint64_t weft_host_reserve_if_roomy(size_t bytes);

// The one region in which the collectives list their segments. The first rank to ask reserves it in
// the same way, and all get what that did.
uint64_t weft_host_segment_pool(size_t bytes);

// The same for the blocks of the shm transport.
uint64_t weft_host_block_pool(size_t bytes);

// Maps a region or, from a page boundary, part of one. If `*address` is not NULL, the mapping
// replaces what is there. munmap undoes it.
int weft_host_map(uint64_t offset, size_t bytes, void **address);

// Replaces a mapping with one whose writes stay in this process.
void weft_host_map_privately(uint64_t offset, size_t bytes, void *address);

// Frees a region's pages, and its offsets for reuse. One rank calls it, once, when no rank will
// write there again.
void weft_host_release(uint64_t offset, size_t bytes);

// The sum of what the host's ranks have released so far.
uint64_t weft_host_released(void);

// Copy between a region and private memory that starts as zero. Untouched pages stay untouched.
void weft_host_save(uint64_t offset, char *copy, size_t bytes);
void weft_host_load(uint64_t offset, const char *copy, size_t bytes);
