#include "modules/transport/net/burst.h"

#include "base/base.h"

enum {
    GAP = 4 * WEFT_MICROSECOND, // a longer pause between frames ends a burst
    SHORT_HEAD = 2,             // how many frames go to each peer at once
    LONG_HEAD = 32,             // about as many as can be written in WEFT_BURST_DELAY
};

// What has happened after frames of one sort. Sorts that share a habit only guess less often.
typedef struct weft_habit {
    uint16_t followed; // by another to the same peer in the same burst, so many times running
    uint16_t misses;   // guesses that left a frame to the timer
} weft_habit;

// A guess needs a record of so many, and each miss quadruples that.
enum { FIRST_RECORD = 4, MOST_MISSES = 6 };

static weft_habit habits[1024];

uint64_t weft_burst_latest;

static uint64_t number;
static unsigned head = SHORT_HEAD;
static bool long_burst; // this one has more than SHORT_HEAD frames for some peer

static _Thread_local bool flushing;

static void write_part(weft_list *member);
static weft_timers gathered = {.on_tick = write_part, .period = WEFT_BURST_DELAY};

static weft_habit *habit_of(const weft_burst *part, const weft_frame *frame) {
    bool has_envelope = frame->kind == WEFT_FRAME_EAGER || frame->kind == WEFT_FRAME_RTS;
    uint64_t sort = has_envelope ? frame->envelope.context : frame->detail;
    uint64_t place = WEFT_MIN(part->frames, (unsigned)LONG_HEAD) * WEFT_FRAME_KINDS + frame->kind;
    return &habits[weft_mix(weft_mix((uintptr_t)part ^ sort) + place) % WEFT_COUNT(habits)];
}

static bool expects_another(const weft_habit *habit) {
    return habit->followed >= FIRST_RECORD << 2 * habit->misses;
}

static void write_part(weft_list *member) {
    weft_burst *part = WEFT_CONTAINER(member, weft_burst, member);
    if (!flushing && expects_another(part->habit)) {
        part->habit->followed = 0;
        part->habit->misses += part->habit->misses < MOST_MISSES;
    }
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

bool weft_burst_gathers(weft_burst *part, const weft_frame *frame, bool can_keep) {
    uint64_t now = weft_now();
    if (now - weft_burst_latest > GAP)
        end_burst();
    weft_burst_latest = now;
    bool follows = part->habit && part->number == number;
    if (follows)
        part->habit->followed += part->habit->followed < UINT16_MAX;
    else if (part->habit)
        part->habit->followed = 0;
    part->frames = follows ? part->frames + 1 : 1;
    part->number = number;
    part->habit = habit_of(part, frame);

    bool small = frame->bytes <= WEFT_BURST_PAYLOAD;
    long_burst |= small && part->frames > SHORT_HEAD;
    bool past_head = small && part->frames > head;
    if (!can_keep || !(past_head || expects_another(part->habit)))
        return false;
    if (!weft_timers_has(&part->member)) {
        weft_timers_add(&gathered, &part->member);
        weft_burst_resume(); // it may have set a timer
    }
    return true;
}

void weft_burst_cancel(weft_burst *part) {
    weft_timers_remove(&gathered, &part->member);
}

bool weft_burst_flush(void) {
    end_burst();
    flushing = true;
    bool wrote = weft_timers_serve(&gathered);
    flushing = false;
    return wrote;
}

void weft_burst_resume(void) {
    weft_burst_latest = weft_now();
}
