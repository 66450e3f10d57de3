// A contest between the kernel's one copy and a channel's two. It keeps to the way that has been
// cheaper, and tries the other now and then.
#pragma once

#include "base/base.h"

// What a way of copying costs, in nanoseconds for a byte. Starts as zero, which means unknown.
// Samples come in sets, whose first half only warms the caches.
enum { WEFT_COST_SAMPLES = 4 };
typedef struct weft_cost {
    float settled; // the lesser of the last two sets, since an interrupt can spoil one
    float latest, sum;
    unsigned samples;
} weft_cost;

static inline void weft_cost_note(weft_cost *cost, uint64_t nanoseconds, size_t bytes) {
    if (cost->samples == WEFT_COST_SAMPLES / 2)
        cost->sum = 0;
    cost->sum += (float)nanoseconds / (float)bytes;
    cost->samples = (cost->samples + 1) % WEFT_COST_SAMPLES;
    if (cost->samples)
        return;
    float mean = 2 * cost->sum / WEFT_COST_SAMPLES;
    cost->settled = cost->latest > 0 ? WEFT_MIN(cost->latest, mean) : mean;
    cost->latest = mean;
}

enum { WEFT_FIRST_TRIAL = 32, WEFT_RAREST_TRIAL = 1024 };

typedef struct {
    weft_cost kernel, channel;
    bool kernel_leads;
    unsigned transfers, interval; // since the last trial, and between trials
} weft_selector;

// Trials grow rarer while they change nothing. The kernel must win by a margin, since a channel is
// slower in a short trial than in steady use.
static inline bool weft_kernel_is_next(weft_selector *own) {
    bool leads = 4 * own->kernel.settled < 3 * own->channel.settled;
    if (leads != own->kernel_leads) {
        own->kernel_leads = leads;
        own->transfers = 0;
        own->interval = WEFT_FIRST_TRIAL;
    }
    if (++own->transfers <= own->interval)
        return leads;
    weft_cost *tried = leads ? &own->channel : &own->kernel;
    if (own->transfers == own->interval + 1)
        *tried = (weft_cost){.settled = tried->settled};
    if (own->transfers == own->interval + WEFT_COST_SAMPLES) {
        own->transfers = 0;
        own->interval = WEFT_MIN(4 * own->interval, (unsigned)WEFT_RAREST_TRIAL);
    }
    return !leads;
}
