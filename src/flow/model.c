#include "flow/model.h"

#include <math.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "flow/sharing.h"

// Events this close, as a share of the time so far, differ only by rounding.
#define SIMULTANEOUS 1e-12

// Times count from `origin`, the first start, so that timestamps keep their precision.
typedef struct {
    const weft_batch *batch;
    weft_sharing sharing;
    int *arrivals, arrived;
    double origin, now, *finish;
} simulation;

static double next_arrival(const simulation *state) {
    const weft_batch *batch = state->batch;
    if (state->arrived == batch->count)
        return INFINITY;
    const weft_net_flow *flow = &batch->flows[state->arrivals[state->arrived]];
    return flow->start - state->origin + flow->hops * batch->latency;
}

// Adds the next flow that is ready and has something to move, and returns it; or returns -1.
static int admit(simulation *state) {
    for (double ready; (ready = next_arrival(state)) <= state->now;) {
        int number = state->arrivals[state->arrived++];
        state->finish[number] = ready;
        if (weft_flow_moves(&state->batch->flows[number])) {
            weft_sharing_add(&state->sharing, number);
            return number;
        }
    }
    return -1;
}

// A flow's progress is brought up to date only when its rate changes.
typedef struct {
    double remaining, since, rate;
} progress;

static void step_by_events(simulation *state) {
    weft_sharing *sharing = &state->sharing;
    WEFT_SCOPED progress *flows = WEFT_NEW(progress, state->batch->count);
    WEFT_FREED_BY(weft_heap_free) weft_heap endings = weft_heap_make(state->batch->count);
    while (endings.count || state->arrived < state->batch->count) {
        double ending = endings.count ? endings.entries[0].key : INFINITY;
        double now = state->now = fmin(ending, next_arrival(state));
        while (endings.count && endings.entries[0].key <= now * (1 + SIMULTANEOUS)) {
            state->finish[endings.entries[0].item] = endings.entries[0].key;
            weft_sharing_remove(sharing, weft_heap_pop(&endings));
        }
        for (int number; (number = admit(state)) >= 0;)
            flows[number].remaining = state->batch->flows[number].bytes;
        weft_sharing_update(sharing);
        for (size_t i = 0; i < sharing->changed.count; i++) {
            int number = sharing->changed.items[i];
            progress *flow = &flows[number];
            double remaining = flow->remaining - flow->rate * (now - flow->since);
            *flow = (progress){WEFT_MAX(remaining, 0), now, sharing->flows[number].rate};
            weft_heap_set(&endings, number, now + flow->remaining / flow->rate);
        }
    }
}

// How far into a step a flow ends: when its share of a full link has carried the rest, or when a
// link with room to spare has done all its work.
static double time_to_end(const weft_sharing *sharing, int number, double remaining, double step) {
    const weft_shared_flow *flow = &sharing->flows[number];
    double longest = remaining / sharing->batch->flows[number].limit;
    for (int hop = 0; hop < flow->hops; hop++) {
        int link = sharing->paths[flow->first + hop];
        double use = sharing->links[link].load / sharing->links[link].capacity;
        double level = sharing->levels[link];
        longest = fmax(longest, level < INFINITY ? remaining / level : step * use);
    }
    return fmin(longest, step);
}

// Rates hold for a whole step. A flow that can end within it is limited to the rate that just ends
// it, so the bandwidth that it would have freed goes to the others and none is lost.
static void step_by_time(simulation *state, double tolerance) {
    const weft_batch *batch = state->batch;
    weft_sharing *sharing = &state->sharing;
    double bound = weft_batch_bound(batch) - state->origin;
    WEFT_SCOPED double *remaining = WEFT_NEW(double, batch->count);
    WEFT_SCOPED int *active = WEFT_NEW(int, batch->count);
    for (int count = 0; count || state->arrived < batch->count;) {
        if (!count)
            state->now = fmax(state->now, next_arrival(state));
        for (int number; (number = admit(state)) >= 0;)
            remaining[active[count++] = number] = batch->flows[number].bytes;
        double step = fmax(0.8 * tolerance * fmax(bound, state->now), 1e-30);
        for (int i = 0; i < count; i++) {
            double enough = remaining[active[i]] / step;
            sharing->flows[active[i]].limit = WEFT_MIN(enough, batch->flows[active[i]].limit);
        }
        weft_sharing_fill(sharing);
        int kept = 0;
        for (int i = 0; i < count; i++) {
            int number = active[i];
            double moved = sharing->flows[number].rate * step;
            if (moved < remaining[number] * (1 - 1e-9)) {
                remaining[active[kept++] = number] -= moved;
                continue;
            }
            state->finish[number] =
                state->now + time_to_end(sharing, number, remaining[number], step);
            weft_sharing_remove(sharing, number);
        }
        state->now += count ? step : 0;
        count = kept;
    }
}

double weft_simulate(const weft_batch *batch, double tolerance, double *finish) {
    WEFT_SCOPED int *arrivals = weft_batch_arrivals(batch);
    WEFT_SCOPED double *unwanted = finish ? NULL : WEFT_NEW(double, batch->count);
    simulation state = {batch, weft_sharing_make(batch), arrivals, .origin = INFINITY,
                        .finish = finish ? finish : unwanted};
    for (int i = 0; i < batch->count; i++)
        state.origin = WEFT_MIN(state.origin, batch->flows[i].start);
    if (tolerance > 0)
        step_by_time(&state, tolerance);
    else
        step_by_events(&state);
    double last = 0;
    for (int i = 0; i < batch->count; i++)
        last = fmax(last, state.finish[i] += state.origin);
    weft_sharing_free(&state.sharing);
    return last;
}
