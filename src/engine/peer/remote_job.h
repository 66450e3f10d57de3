// Remote processes: those of other jobs, met through spawn, connect or join. They follow this job's
// ranks in the table of peers, and count as remote wherever they run.
//
// Two processes may talk once each has admitted the other's address. One that no group names any
// more is closed (engine/channel/remote_link.h) and removed, and its peer number is used again.
#pragma once

#include "base/list.h"
#include "base/siphash.h"
#include "boot/boot.h"
#include "engine/core/identity.h"

// A process as any other can name it.
typedef struct {
    uint64_t job;
    int64_t rank;
} weft_process_name;

// All that it takes to reach a process from another job. It has no padding.
typedef struct {
    weft_process_name name;
    uint64_t settings;
    uint8_t key[WEFT_SIPHASH_BYTES]; // admits callers from other jobs, to this process alone
    uint64_t address_bytes;          // zero if the process could not listen
    uint8_t address[WEFT_BOOT_VALUE];
} weft_process_address;

typedef struct {
    weft_process_address address;
    int peer;
    int groups;        // how many name it
    bool leaving;      // it has said that it is finalising
    bool forgot_us;    // it has said that it names this process no more
    bool only_asked;   // the first frame for it was a question, which it need not answer
    uint64_t lost;     // when its connection ended, or zero
    weft_list changed; // engine/channel/remote_link.c's own; zeroed unless it is in a list
} weft_remote_process;

// These are for the engine's thread.

extern int weft_remote_process_count;

// NULL if the number is not in use.
weft_remote_process *weft_remote_process_at(int peer);

// Adds to the count of groups that name it, or takes from it. The hook hears when none is left.
void weft_remote_process_add_groups(int peer, int change);
extern void (*weft_on_process_unnamed)(weft_remote_process *process);

// The two steps of its removal. After the first its name is unknown, so it can call no more.
void weft_remote_process_unlist(const weft_remote_process *process);
void weft_remote_process_free(weft_remote_process *process);

// Makes the key that this process gives to other jobs, unless it has one; and wipes it.
int weft_remote_jobs_draw_key(void);
void weft_remote_jobs_wipe_key(void);

static inline bool weft_in_remote_job(int peer) {
    return peer >= weft_self.boot.size;
}

// Any thread may call these three. An unknown name gives -1.
weft_process_name weft_peer_name(int peer);
int weft_peer_named(weft_process_name name);
void weft_peer_remote_job_key(int peer, uint8_t key[WEFT_SIPHASH_BYTES]);

// Makes peers of those that are not yet. If any address is unusable, it admits none.
int weft_remote_job_admit(const weft_process_address *addresses, int count);

// Once no other thread runs.
void weft_remote_jobs_clear(void);
