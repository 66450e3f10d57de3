#include "modules/batch/delivery.h"

#include <math.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/channel/stack.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "modules/batch/meter.h"
#include "modules/batch/state.h"

// Reading the links takes a system call for each, so the pause after it is a multiple of its cost.
static const double LOOK_SECONDS = 10e-3, LOOK_COSTS = 500;
static const double SAMPLE_SECONDS = 1e-3, SAMPLE_COSTS = 20, IDLE_SECONDS = 0.5,
                    LULL_SECONDS = 50e-3;

// Fewer losses than these come from noise, or from TCP's own probing.
static const double NOTABLE_SHARE = 0.02;
enum { NOTABLE_PACKETS = 4 };

// A rate is taken over at least this much, since a shorter burst can pass faster than the wire.
enum { WINDOW_BYTES = 48 << 10, PACKET_BYTES = 1000 };
enum { BURST_BYTES = 6 << 10 }; // of a window, which are taken to have come in such a burst
enum { ENOUGH_WINDOWS = 16 };

static weft_link_counts at_last_look;
static double next_look;

static int timer = -1; // ends sleeps while sampling
static bool sampling;
static double next_sample, last_sample, last_movement;
static weft_link_counts at_last_sample, at_window_start;
static double window_start;
static bool window_is_open;
static int windows;    // that have closed
static double highest; // of their rates
static void (*on_peak)(void);
static weft_delivery_peak peak;

static weft_link_counts count_all(void) {
    weft_link_counts total = {0};
    weft_list_each_of (const weft_channel, channel, &weft_channels, member) {
        if (!channel->link || !channel->link->count || !weft_is_remote(channel->peer))
            continue;
        weft_link_counts own = channel->link->count(channel->link);
        total.packets += own.packets;
        total.lost += own.lost;
        total.arrived[0] += own.arrived[0];
        total.arrived[1] += own.arrived[1];
    }
    return total;
}

bool weft_delivery_suffers(void) {
    double now = weft_seconds();
    if (now < next_look)
        return false;
    weft_link_counts counts = count_all();
    next_look = now + fmax(LOOK_SECONDS, LOOK_COSTS * (weft_seconds() - now));
    int32_t packets = (int32_t)(counts.packets - at_last_look.packets);
    int32_t lost = (int32_t)(counts.lost - at_last_look.lost);
    at_last_look = counts;
    return lost >= NOTABLE_PACKETS && lost >= NOTABLE_SHARE * packets;
}

// It is negative if a link has been replaced meanwhile.
static int64_t arrived_since(const weft_link_counts *before, const weft_link_counts *now) {
    return WEFT_MIN((int64_t)(now->arrived[0] - before->arrived[0]),
                    (int64_t)(now->arrived[1] - before->arrived[1]));
}

// The peak is the second highest, since a host that was held up takes in its backlog all at once.
static void record_window(double rate) {
    if (windows <= 1)
        peak.rate = windows ? fmin(highest, rate) : rate;
    else
        peak.rate = fmax(peak.rate, fmin(highest, rate));
    highest = windows ? fmax(highest, rate) : rate;
    windows++;
}

// The links were read between `before` and `now`. A window opens once the first bytes after a lull
// have come, since those may have waited in a buffer. One that spans a lull says nothing of the
// network: the program may have been computing.
static void advance_window(const weft_link_counts *counts, double before, double now) {
    int64_t bytes = arrived_since(&at_window_start, counts);
    bool has_lull = now - last_movement > LULL_SECONDS;
    if (window_is_open && !has_lull && bytes >= WINDOW_BYTES)
        record_window((double)(bytes - BURST_BYTES) / (now - window_start));
    if (!window_is_open || has_lull || bytes >= WINDOW_BYTES || bytes < 0) {
        at_window_start = *counts;
        window_start = before;
        window_is_open = arrived_since(&at_last_sample, counts) >= PACKET_BYTES;
    }
}

static bool take_sample(void);

// Setting the timer, even to never, also takes its last event.
static void wake_at(double seconds) {
    struct itimerspec ring = {.it_value = weft_timespec_of(seconds)};
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &ring, NULL);
}

static void end_sampling(void) {
    if (!sampling)
        return;
    sampling = false;
    weft_poller_remove(take_sample);
    wake_at(0);
}

static bool take_sample(void) {
    // Those who would be told of the peak may be gone, and their addresses too.
    if (weft_leaving) {
        end_sampling();
        return false;
    }
    double before = weft_seconds();
    if (before < next_sample)
        return false;
    weft_link_counts counts = count_all();
    double now = weft_seconds();
    advance_window(&counts, before, now);
    int64_t arrived = arrived_since(&at_last_sample, &counts);
    if (arrived > 0) {
        peak.bytes += (double)arrived;
        peak.seconds += fmin(now, next_sample) - last_sample;
        last_movement = now;
    }
    at_last_sample = counts;
    last_sample = now;
    next_sample = now + fmax(SAMPLE_SECONDS, SAMPLE_COSTS * (now - before));
    wake_at(next_sample);
    double idle = now - last_movement;
    if (windows >= ENOUGH_WINDOWS || (windows && idle > LULL_SECONDS))
        on_peak();
    else if (idle > IDLE_SECONDS)
        end_sampling();
    return false;
}

// Without the timer there are merely fewer samples.
void weft_delivery_sample(void (*found)(void)) {
    on_peak = found;
    if (sampling)
        return;
    if (timer < 0) {
        timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
        weft_progress_watch(timer, EPOLLIN);
    }
    sampling = true;
    at_last_sample = at_window_start = count_all();
    next_sample = last_sample = last_movement = weft_seconds();
    window_is_open = false;
    weft_poller_add(take_sample);
}

weft_delivery_peak weft_delivery_so_far(void) {
    return peak;
}

void weft_delivery_reset(void) {
    end_sampling();
    windows = 0;
    peak = (weft_delivery_peak){0};
    at_last_look = count_all();
    next_look = 0;
}

void weft_delivery_stop(void) {
    if (timer >= 0)
        close(timer);
    timer = -1;
    sampling = false;
}
