#include "modules/transport/net/burst.h"

#include "base/base.h"

enum {
    GAP = 4 * WEFT_MICROSECOND, // a longer pause between frames ends a burst
    SHORT_HEAD = 2,             // how many frames go to each peer at once
    LONG_HEAD = 32,             // about as many as can be written in WEFT_BURST_DELAY
};

uint64_t weft_burst_latest;

static uint64_t number;
static unsigned head = SHORT_HEAD;
static bool long_burst; // this one has more than SHORT_HEAD frames for some peer

static void write_part(weft_list *member);
static weft_timers gathered = {.on_tick = write_part, .period = WEFT_BURST_DELAY};

static void write_part(weft_list *member) {
    weft_burst *part = WEFT_CONTAINER(member, weft_burst, member);
    weft_timers_remove(&gathered, member);
    part->write(part);
}

// A program that computed after its last long burst will probably do so after the next.
static void end_burst(void) {
    if (long_burst)
        head = weft_now() - weft_burst_latest > WEFT_BURST_DELAY / 2 ? LONG_HEAD : SHORT_HEAD;
    long_burst = false;
    number++;
}

bool weft_burst_gathers(weft_burst *part) {
    uint64_t now = weft_now();
    if (now - weft_burst_latest > GAP)
        end_burst();
    weft_burst_latest = now;
    part->frames = part->number == number ? part->frames + 1 : 1;
    part->number = number;
    long_burst |= part->frames > SHORT_HEAD;
    if (part->frames > head && !weft_timers_has(&part->member)) {
        weft_timers_add(&gathered, &part->member);
        weft_burst_resume(); // it may have set a timer
    }
    return part->frames > head;
}

void weft_burst_cancel(weft_burst *part) {
    weft_timers_remove(&gathered, &part->member);
}

bool weft_burst_flush(void) {
    end_burst();
    return weft_timers_serve(&gathered);
}

void weft_burst_resume(void) {
    weft_burst_latest = weft_now();
}
