#include "cli/commands/steering/patience.h"

#include <signal.h>

enum { TURN_MS = 50 };
static const double AT_ONCE = 1e-9;

volatile sig_atomic_t weft_interrupted;

weft_patience weft_patience_to_look(uint64_t deadline) {
    uint64_t now = weft_now();
    uint64_t halfway = deadline > now ? now + (deadline - now) / 2 : deadline;
    return (weft_patience){halfway, WEFT_ANSWER_SECONDS, AT_ONCE};
}

weft_patience weft_patience_for(double seconds) {
    return (weft_patience){.deadline = weft_deadline(seconds), .stopped_seconds = AT_ONCE};
}

int weft_patience_left(const weft_patience *patience, weft_awaited awaited, uint64_t news_at) {
    double limit = patience->quiet_seconds;
    if (awaited == WEFT_AWAITS_LOGIN && limit)
        limit = WEFT_LOGIN_SECONDS;
    if (awaited == WEFT_AWAITS_STOPPED && patience->stopped_seconds)
        limit = patience->stopped_seconds;
    bool too_quiet = limit && (double)(weft_now() - news_at) / 1e9 >= limit;
    if (awaited == WEFT_AWAITS_NOTHING || too_quiet || weft_interrupted)
        return 0;
    int left = weft_milliseconds_until(patience->deadline);
    return left < 0 ? TURN_MS : WEFT_MIN(left, TURN_MS);
}

static void note_interrupt(int signal) {
    weft_interrupted = signal;
}

// One that is ignored, as under nohup, stays so.
void weft_catch_interrupts(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < WEFT_COUNT(signals); i++) {
        if (signal(signals[i], note_interrupt) == SIG_IGN)
            signal(signals[i], SIG_IGN);
    }
}
