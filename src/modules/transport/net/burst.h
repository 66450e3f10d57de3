// A write to a socket costs microseconds however little it carries. So when small frames come
// faster than that, with no turn of progress between them, the first few go at once and the rest
// are gathered. They must leave with the next turn or, if the program has gone off to compute,
// after WEFT_BURST_DELAY. Only the thread that runs the engine may call these.
#pragma once

#include "modules/transport/net/net.h"

enum {
    WEFT_BURST_PAYLOAD = 4096, // the largest that is gathered
    WEFT_BURST_DELAY = 200 * WEFT_MICROSECOND,
};

// One peer's part in the latest burst that it was in.
typedef struct {
    uint64_t number;
    unsigned frames;
} weft_burst;

// Counts a small frame, and says whether to gather it.
bool weft_burst_gathers(weft_burst *part);

// Call it after writing or setting a timer, so that the time which that took is not seen as a
// pause.
void weft_burst_resume(void);

// Call it on each turn.
void weft_burst_end(void);

// When the latest frame was gathered or written.
extern uint64_t weft_burst_latest;

// A look at a socket is a system call, which would slow every wait for shared memory. So a poller
// looks on each turn only just after traffic, and otherwise now and then.
typedef struct {
    uint64_t traffic, look; // when each last happened
} weft_looks;

static inline bool weft_looks_lively(const weft_looks *looks, uint64_t now) {
    return now < WEFT_MAX(looks->traffic, weft_burst_latest) + 200 * WEFT_MICROSECOND;
}

static inline bool weft_looks_due(weft_looks *looks, uint64_t now) {
    if (!weft_looks_lively(looks, now) && now < looks->look + 4 * WEFT_MICROSECOND)
        return false;
    looks->look = now;
    return true;
}
