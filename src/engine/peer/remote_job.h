// Guests: the processes of other jobs, met through spawn, connect or join. They follow this job's
// ranks in the table of peers, and count as remote wherever they run.
//
// Two processes may talk once each has admitted the other's card.
#pragma once

#include "base/siphash.h"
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
    uint8_t key[WEFT_SIPHASH_BYTES]; // admits guests; the job's secret cannot be had from it
    uint64_t address_bytes;          // zero if the process could not listen
    uint8_t address[WEFT_BOOT_VALUE];
} weft_process_address;

typedef struct {
    weft_process_address card;
    int peer;
    bool departed; // it has said farewell
    uint64_t lost; // when its connection ended, or zero
} weft_remote_process;

// For the engine's thread.
weft_remote_process *weft_remote_process_at(int peer);

static inline bool weft_in_remote_job(int peer) {
    return peer >= weft_self.boot.size;
}

// Any thread may call these three. An unknown name gives -1.
weft_process_name weft_peer_name(int peer);
int weft_peer_named(weft_process_name name);
void weft_peer_remote_job_key(int peer, uint8_t key[WEFT_SIPHASH_BYTES]);

// Makes peers of those that are not yet. If any card is unusable, it admits none.
int weft_remote_job_admit(const weft_process_address *cards, int count);

// Once no other thread runs.
void weft_remote_jobs_clear(void);
