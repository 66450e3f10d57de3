// Who this process is, and the ranks that name no process.
#pragma once

#include "boot/boot.h"

enum { WEFT_PROC_NULL = -1, WEFT_ANY_SOURCE = -2, WEFT_ROOT = -3, WEFT_UNDEFINED = -32766 };
enum { WEFT_ANY_TAG = -1 };
enum { WEFT_SECRET_BYTES = 32 };

typedef struct {
    weft_boot boot;                          // boot.rank is also this process's peer number
    uint8_t spare_secret[WEFT_SECRET_BYTES]; // takes turns with the next (engine/peer/key.h)
    uint8_t secret[WEFT_SECRET_BYTES];       // known to the job's ranks alone; never send it
    uint64_t job;                            // random, the same on every rank, and not secret
    uint64_t settings; // a hash, set before the start, that all ranks and connected jobs must share
    uint64_t own_settings; // likewise, of what other jobs need not
    uint32_t moves;        // how often ranks have been parked to move
    int64_t clock_shift;   // what moving has added to weft_now, in nanoseconds
    char host[128];
} weft_identity;

extern weft_identity weft_self;
extern _Atomic bool weft_leaving; // this rank has finished, so from now on others may go away
extern _Atomic bool weft_parked;  // this rank is about to close all its links, for a move

// Whether the job was started so that its ranks can move. They then keep nothing that could not
// follow them to another host, such as registered memory or a lasting view of another rank's.
static inline bool weft_job_can_move(void) {
    return weft_self.boot.movable;
}
