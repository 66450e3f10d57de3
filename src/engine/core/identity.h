// Who this process is, and the ranks that name no process.
#pragma once

#include "boot/boot.h"

enum { WEFT_PROC_NULL = -1, WEFT_ANY_SOURCE = -2, WEFT_ROOT = -3, WEFT_UNDEFINED = -32766 };
enum { WEFT_ANY_TAG = -1 };
enum { WEFT_SECRET_BYTES = 32 };

typedef struct {
    weft_boot boot;                    // boot.rank is also this process's peer number
    uint8_t secret[WEFT_SECRET_BYTES]; // known to the job's ranks alone; never send it
    uint64_t job;                      // random, the same on every rank, and not secret
    uint64_t settings;     // a hash, set before the start, that all ranks and guests must share
    uint64_t own_settings; // likewise, of what guests need not
    uint32_t moves;        // how often the job has stopped for ranks to move
    int64_t clock_shift;   // what moving has added to weft_now, in nanoseconds
    char host[128];
} weft_identity;

extern weft_identity weft_self;
extern _Atomic bool weft_leaving; // this rank has finished, so from now on others may go away
