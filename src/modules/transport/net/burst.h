// A write to a socket costs microseconds however little it carries. So when small frames come
// faster than that, with no turn of progress between them, the first few go at once and the rest
// are gathered. They leave with the next turn or, if the program has gone off to compute, after
// WEFT_BURST_DELAY.
//
// Programs repeat themselves, so even a first frame is gathered if its like has been followed by
// another to the same peer several times running. If such a guess leaves a frame to the timer, the
// next needs a far longer record.
//
// Only the thread that runs the engine may call these.
#pragma once

#include "base/list.h"
#include "engine/channel/frame.h"
#include "modules/transport/net/timers.h"

enum {
    WEFT_BURST_PAYLOAD = 4096, // the largest that is gathered, unless another is expected
    WEFT_BURST_DELAY = 200 * WEFT_MICROSECOND,
};

// One peer's part in the latest burst that it was in.
typedef struct weft_burst {
    void (*write)(struct weft_burst *part); // what was gathered; on any thread, with the lock
    weft_list member;
    uint64_t number;
    unsigned frames;
    struct weft_habit *habit; // of its latest frame
} weft_burst;

// Counts a frame, and says whether to leave it for `write`, if the caller `can_keep` it. Needs
// weft_net_mutex.
bool weft_burst_gathers(weft_burst *part, const weft_frame *frame, bool can_keep);

// Call it after writing, so that the time which that took is not seen as a pause.
void weft_burst_resume(void);

// On each turn: ends the burst, and says whether it left anything to write.
bool weft_burst_flush(void);

// When the latest frame was gathered or written.
extern uint64_t weft_burst_latest;

// Before a part is freed. It needs weft_net_mutex.
void weft_burst_cancel(weft_burst *part);
