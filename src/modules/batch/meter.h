// A meter is a channel's gate for the length of a batch. It lets payload out in chunks, at the
// times that a course gives. Messages keep their order, and frames that belong to none pass at
// once. Whatever the course, all that is held leaves in the end.
#pragma once

#include <math.h>
#include <time.h>

#include "base/base.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/coll/batch.h"

typedef struct {
    weft_gate gate;
    weft_channel *channel;
    weft_list member;           // among the meters that are in a channel, or that trail one
    weft_list messages, pieces; // held frames: those whose order matters, and the others
    uint64_t held;              // their payload
    uint64_t expected, sent;    // in this batch
    weft_course course;
    size_t leg;      // of the course, that is being sent
    uint64_t before; // the bytes of the earlier legs
    double origin;   // when the course began, or should have, in seconds
    double seconds;  // that the course takes, or is expected to
    bool ahead;      // eager payload is not held
    bool delegated;  // the link is pacing
    int trailers;    // how many have followed the batch
    double trailer_due;
} weft_meter;

extern double weft_meter_rate;  // of this host's adapters, in bytes a second
extern size_t weft_meter_chunk; // the bytes that a meter lets out at once

size_t weft_meter_chunk_at(double rate);
void weft_meters_suit(double rate);

int weft_meters_start(void);
void weft_meters_stop(void);

// After a move, which may have set the monotonic clock back.
void weft_meters_relocate(void);

void weft_meter_init(weft_meter *meter, weft_channel *channel);
void weft_meter_clear(weft_meter *meter);

// Begins a batch, whose payload is held until it has a course. With `ahead`, for a program that
// will make no progress for a while, eager payload goes straight to the link, which paces if it
// can: over `seconds`, until there is a course. Then add the batch's bytes to `expected`: the meter
// leaves its channel when they are through.
void weft_meter_begin(weft_meter *meter, bool ahead, double seconds);

// May be repeated during a batch. Past the course's end, its last rate holds; and a leg that
// takes no time sets no limit.
void weft_meter_set(weft_meter *meter, const weft_leg *course, size_t count);

static inline struct timespec weft_timespec_of(double seconds) {
    return (struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
}

static inline double weft_seconds(void) {
    return (double)weft_now() / 1e9;
}
