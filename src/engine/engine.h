// The engine: one in a process, whichever ABIs, sessions and libraries use it.
//
// Engine state has one lock. It is taken only once weft_threaded is set, by the layer above, round
// each whole call. Waits release it, so any state may change across a wait.
#pragma once

#include "base/error.h"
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
extern bool weft_threaded;
extern _Atomic bool weft_leaving; // this rank has finished, so from now on others may go away

// Joins the job at the first call; later calls only count. Modules must be registered, and the
// chooser set, before.
int weft_engine_start(void);

// Undoes one start. The last waits until every rank has stopped, and leaves the job for good.
int weft_engine_stop(void);

// Asks the chooser for the modules of the whole process: `wait` and `match`.
void weft_engine_choose(void);

// Releases all that the transports hold. No other rank may still need them.
void weft_transports_stop(void);

// Optional. Called on rank 0 by the first start, once the job has its id, and before it waits for
// any other rank.
extern int (*weft_engine_founding)(void);

// Optional. Called by that last stop, once no rank needs this one and the helper thread has ended.
extern void (*weft_engine_leaving)(void);

// Recursive, so that a user's callback may call MPI. Call them only if weft_threaded.
void weft_lock(void);
void weft_unlock(void);
