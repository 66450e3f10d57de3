// When a command stops waiting for answers.
#pragma once

#include <signal.h>

#include "base/base.h"

// For how long a rank may say nothing, and a login take, before a command that only looks goes on.
enum { WEFT_ANSWER_SECONDS = 5, WEFT_LOGIN_SECONDS = 20 };

// Zero means no limit, in each.
typedef struct {
    uint64_t deadline;
    double quiet_seconds;   // without any news
    double stopped_seconds; // with only stopped ranks left to hear from
} weft_patience;

// For a look that others will follow: it leaves them half of the time until `deadline`, or 0.
weft_patience weft_patience_to_look(uint64_t deadline);

// For that long, but not for a stopped rank.
weft_patience weft_patience_for(double seconds);

typedef enum {
    WEFT_AWAITS_NOTHING,
    WEFT_AWAITS_STOPPED,
    WEFT_AWAITS_RANK,
    WEFT_AWAITS_LOGIN
} weft_awaited;

// For how many milliseconds to wait next, or 0 to give up. `news_at` is when something last came.
int weft_patience_left(const weft_patience *patience, weft_awaited awaited, uint64_t news_at);

// From now on SIGINT, SIGTERM and SIGHUP end the present wait, and not the command.
void weft_catch_interrupts(void);

// Whether one has come. All waits end at once until this is set to zero.
extern volatile sig_atomic_t weft_interrupted;
