#include "modules/batch/meter.h"

#include <math.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/frame_queue.h"
#include "engine/channel/send_queue.h"
#include "engine/channel/stack.h"
#include "engine/coll/batch.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/peer/site.h"
#include "modules/transport/net/wire.h"

// A chunk and its frame's header fill whole TCP segments of an Ethernet with the usual MTU.
enum { SEGMENT = 1448, FEWEST_SEGMENTS = 2, MOST_SEGMENTS = 90 };

static const double CHUNK_SECONDS = 20e-6; // several times what it costs to send one

double weft_meter_rate;
size_t weft_meter_chunk;

// A meter that has fallen behind makes up only for as long as the adapter needs for this many
// chunks, or for a sleeper's usual delay. More would be the very burst that it is there to prevent.
enum { SLACK_CHUNKS = 6 };
static const double LEAST_SLACK = 100e-6;

// TCP notices the loss of a last packet only after 200 ms, but at once if a later one arrives. So
// empty frames trail a paced batch: the first after a pause, which then doubles.
enum { TRAILERS = 4 };
static const double FIRST_TRAILER_SECONDS = 1e-3;

static weft_list trailing = WEFT_LIST_EMPTY(trailing);
static weft_list meters = WEFT_LIST_EMPTY(meters);
static double next_due; // no meter has anything to do before then
static int timer = -1;  // ends a sleep at that time

static bool turn(void);

static void serve_soon(void) {
    next_due = 0;
    weft_poller_add(turn);
}

static void delegate(weft_meter *meter, bool wanted) {
    weft_link *link = meter->channel->link;
    double bytes = (double)meter->expected * (1 + weft_site.headroom);
    if ((wanted || meter->delegated) && link && link->pace)
        link->pace(link, wanted && bytes > 0 ? bytes / meter->seconds : INFINITY);
    meter->delegated = wanted;
}

static size_t chunk_of(const weft_meter *meter) {
    return WEFT_MIN(weft_meter_chunk, meter->channel->room);
}

static bool is_payload(const weft_meter *meter, const weft_frame *frame) {
    return frame->kind == WEFT_FRAME_DATA || frame->kind == WEFT_FRAME_PART ||
           (frame->kind == WEFT_FRAME_EAGER && frame->bytes > chunk_of(meter));
}

static bool is_of_message(const weft_frame *frame) {
    return frame->kind == WEFT_FRAME_EAGER || frame->kind == WEFT_FRAME_HEAD ||
           frame->kind == WEFT_FRAME_PART || frame->kind == WEFT_FRAME_RTS ||
           frame->kind == WEFT_FRAME_CANCEL;
}

static uint64_t payload_of(const weft_frame *frame, size_t bytes) {
    bool counts = frame->kind == WEFT_FRAME_EAGER || frame->kind == WEFT_FRAME_PART ||
                  frame->kind == WEFT_FRAME_DATA;
    return counts ? bytes : 0;
}

static bool take(weft_gate *gate, const weft_frame *frame, const weft_data *data, size_t offset,
                 size_t end, weft_request *request, size_t copied) {
    weft_meter *meter = WEFT_CONTAINER(gate, weft_meter, gate);
    bool piece = frame->kind == WEFT_FRAME_DATA;
    if (!piece && !is_of_message(frame))
        return false;
    if (!piece && weft_list_empty(&meter->messages) &&
        (meter->ahead || !is_payload(meter, frame))) {
        if (is_payload(meter, frame))
            delegate(meter, true);
        meter->sent += payload_of(frame, frame->bytes);
        serve_soon();
        return false;
    }
    weft_list *queue = piece ? &meter->pieces : &meter->messages;
    weft_queued_frame *held = copied ? weft_frame_queue_copy(queue, frame, data, 0, request)
                                     : weft_frame_queue_add(queue, frame, data, request);
    held->offset = offset;
    held->end = end;
    meter->held += payload_of(frame, end - offset);
    serve_soon();
    return true;
}

// When the next `bytes` should leave. Flows with equal rates would all let out their chunks at the
// same moments. So each is late by its own share of a chunk, which the golden ratio spreads evenly
// over senders and over receivers.
static double due_time(weft_meter *meter, size_t bytes) {
    const weft_leg *legs = meter->course.items;
    while (meter->leg + 1 < meter->course.count &&
           meter->sent >= meter->before + legs[meter->leg].bytes)
        meter->before += legs[meter->leg++].bytes;
    const weft_leg *now = &legs[meter->leg];
    uint32_t phase = (uint32_t)(meter->channel->peer + 3 * weft_self.boot.rank) * 0x9e3779b9U;
    double position = (double)(meter->sent - meter->before) + phase / 0x1p32 * (double)bytes;
    return meter->origin + now->begin + position / (double)WEFT_MAX(now->bytes, 1) * now->seconds;
}

// Posts the next bytes of a held frame, behind the gate. An eager message becomes one in parts.
static void let_out(weft_meter *meter, weft_queued_frame *held, size_t bytes) {
    weft_channel *channel = meter->channel;
    weft_frame frame = held->frame;
    channel->gate = NULL;
    if (frame.kind == WEFT_FRAME_EAGER && bytes < frame.bytes) {
        weft_eager_head(channel, &frame.envelope, frame.bytes, false);
        frame.kind = held->frame.kind = WEFT_FRAME_PART;
    }
    frame.bytes = (uint32_t)bytes;
    if (held->data.base == held->copy)
        weft_channel_post(channel, &frame, held->copy + held->offset, held->request);
    else
        weft_channel_send(channel, &frame, &held->data, held->offset, held->request);
    weft_channel_set_gate(channel, &meter->gate); // a new link has opened the fast path
    held->offset += bytes;
    held->frame.word[1] += frame.kind == WEFT_FRAME_DATA ? bytes : 0;
    meter->held -= payload_of(&frame, bytes);
    meter->sent += payload_of(&frame, bytes);
    weft_batch_counters.metered += payload_of(&frame, bytes);
}

static void leave_channel(weft_meter *meter) {
    delegate(meter, false);
    weft_list_move(&meter->member, NULL);
    weft_channel_set_gate(meter->channel, NULL);
}

static double start_trailing(weft_meter *meter, double now) {
    const weft_link *link = meter->channel->link;
    if (meter->seconds == 0 || !link || !link->count)
        return INFINITY;
    weft_list_append(&trailing, &meter->member);
    meter->trailers = 0;
    meter->trailer_due = now + FIRST_TRAILER_SECONDS;
    return meter->trailer_due;
}

// Returns when it next has something to do.
static double trail(weft_meter *meter, double now) {
    if (now < meter->trailer_due)
        return meter->trailer_due;
    weft_link *link = meter->channel->link;
    bool is_needed = !weft_leaving && link && link->count && link->count(link).unacknowledged;
    if (is_needed)
        weft_channel_post(meter->channel, &(weft_frame){.kind = WEFT_FRAME_BATCH}, NULL, NULL);
    if (!is_needed || ++meter->trailers == TRAILERS) {
        weft_list_move(&meter->member, NULL);
        return INFINITY;
    }
    meter->trailer_due = now + FIRST_TRAILER_SECONDS * (1 << meter->trailers);
    return meter->trailer_due;
}

// Returns when it next has something to do. Frames that have wholly left go to `finished`.
static double serve(weft_meter *meter, double now, weft_list *finished, bool *busy) {
    double chunk_seconds = (double)weft_meter_chunk / weft_meter_rate;
    double slack = fmax(SLACK_CHUNKS * chunk_seconds, LEAST_SLACK);
    if (!meter->course.count)
        return INFINITY;
    while (!weft_list_empty(&meter->messages) || !weft_list_empty(&meter->pieces)) {
        weft_list *queue = weft_list_empty(&meter->messages) ? &meter->pieces : &meter->messages;
        weft_queued_frame *held = weft_frame_queue_first(queue);
        size_t bytes = held->end - held->offset;
        if (is_payload(meter, &held->frame)) {
            bytes = WEFT_MIN(bytes, chunk_of(meter));
            double due = due_time(meter, bytes);
            if (due > now)
                return due;
            if (!weft_list_empty(&meter->channel->send_queue))
                return now + chunk_seconds;
            meter->origin += fmax(now - slack - due, 0);
            delegate(meter, false);
        }
        let_out(meter, held, bytes);
        *busy = true;
        if (held->offset == held->end)
            weft_list_move(&held->node, finished);
    }
    double end = meter->delegated ? due_time(meter, 0) : 0;
    if (end > now)
        return end;
    delegate(meter, false);
    if (meter->sent < meter->expected)
        return INFINITY;
    leave_channel(meter);
    return start_trailing(meter, now);
}

static bool turn(void) {
    double now = weft_seconds();
    if (now < next_due)
        return false;
    bool busy = false;
    weft_list finished = WEFT_LIST_EMPTY(finished);
    next_due = INFINITY;
    weft_list_each_of (weft_meter, meter, &meters, member) {
        double due = serve(meter, now, &finished, &busy);
        next_due = fmin(next_due, due);
    }
    weft_list_each_of (weft_meter, meter, &trailing, member)
        next_due = fmin(next_due, trail(meter, now));
    // Setting the timer, even to never, also takes its last event.
    struct itimerspec ring = {0};
    if (isinf(next_due))
        weft_poller_remove(turn);
    else
        ring.it_value = weft_timespec_of(next_due);
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &ring, NULL);
    // Last, because a request's end may begin the next batch.
    weft_list_each_of (weft_queued_frame, held, &finished, node)
        weft_frame_queue_finish(held);
    return busy;
}

void weft_meter_begin(weft_meter *meter, bool ahead, double seconds) {
    if (!meter->channel->gate) {
        weft_list_move(&meter->member, &meters);
        weft_channel_set_gate(meter->channel, &meter->gate);
    }
    meter->origin = weft_seconds();
    meter->expected = meter->held;
    meter->sent = meter->course.count = 0;
    meter->ahead = ahead;
    meter->seconds = seconds;
    delegate(meter, false);
}

void weft_meter_set(weft_meter *meter, const weft_leg *course, size_t count) {
    meter->seconds = course[count - 1].begin + course[count - 1].seconds;
    meter->course.count = meter->leg = meter->before = 0;
    WEFT_EXTEND(meter->course, course, count);
    if (meter->delegated)
        delegate(meter, true);
    // With no limit to keep, the link may cut the payload as it likes.
    if (meter->channel->gate && meter->seconds == 0 && !meter->held &&
        weft_list_empty(&meter->messages))
        leave_channel(meter);
    serve_soon();
}

void weft_meter_init(weft_meter *meter, weft_channel *channel) {
    *meter = (weft_meter){.gate = {take}, .channel = channel};
    weft_list_init(&meter->member);
    weft_list_init(&meter->messages);
    weft_list_init(&meter->pieces);
}

void weft_meter_clear(weft_meter *meter) {
    weft_frame_queue_clear(&meter->messages);
    weft_frame_queue_clear(&meter->pieces);
    free(meter->course.items);
}

size_t weft_meter_chunk_at(double rate) {
    double segments = WEFT_MIN(rate * CHUNK_SECONDS / SEGMENT, MOST_SEGMENTS);
    uint32_t whole = (uint32_t)WEFT_MAX(segments, FEWEST_SEGMENTS) * SEGMENT;
    return whole - weft_wire_head(&(weft_frame){.bytes = whole});
}

void weft_meters_suit(double rate) {
    weft_meter_rate = rate;
    weft_meter_chunk = weft_meter_chunk_at(rate);
}

int weft_meters_start(void) {
    if (timer >= 0)
        return WEFT_OK;
    timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make the timer that paces batches: %m");
    return weft_progress_watch(timer, EPOLLIN);
}

void weft_meters_relocate(void) {
    weft_list_each_of (weft_meter, meter, &trailing, member)
        weft_list_move(&meter->member, NULL);
    weft_list_each_of (weft_meter, meter, &meters, member) {
        meter->origin = fmin(meter->origin, weft_seconds());
        serve_soon();
    }
}

void weft_meters_stop(void) {
    if (timer >= 0)
        close(timer);
    timer = -1;
    weft_list_init(&meters);
    weft_list_init(&trailing);
}
