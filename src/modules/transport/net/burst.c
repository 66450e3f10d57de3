#include "modules/transport/net/burst.h"

enum {
    GAP = 4 * WEFT_MICROSECOND, // a longer pause between frames ends a burst
    SHORT_HEAD = 2,             // how many frames go to each peer at once
    LONG_HEAD = 32,             // about as many as can be written in WEFT_BURST_DELAY
};

uint64_t weft_burst_latest;

static uint64_t number;
static unsigned head = SHORT_HEAD;
static bool long_burst; // this one has more than SHORT_HEAD frames for some peer

// A program that computed after its last long burst will probably do so after the next.
void weft_burst_end(void) {
    if (long_burst)
        head = weft_now() - weft_burst_latest > WEFT_BURST_DELAY / 2 ? LONG_HEAD : SHORT_HEAD;
    long_burst = false;
    number++;
}

bool weft_burst_gathers(weft_burst *part) {
    uint64_t now = weft_now();
    if (now - weft_burst_latest > GAP)
        weft_burst_end();
    weft_burst_latest = now;
    if (part->number != number)
        *part = (weft_burst){.number = number};
    long_burst |= ++part->frames > SHORT_HEAD;
    return part->frames > head;
}

void weft_burst_resume(void) {
    weft_burst_latest = weft_now();
}
