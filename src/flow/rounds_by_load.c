// Fills one round after another, so as to keep busy the links that have most left to carry. A round
// ends when one of its flows does, or when a link that it leaves idle has become the busiest.

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "base/random.h"
#include "flow/batch.h"
#include "flow/schedule.h"

enum { MOST_TRIES = 16, WORK = 1 << 16, FINEST = 64 }; // no round is under 1 / FINEST of the bound

typedef struct {
    const weft_batch *batch;
    double *left;    // by flow: bytes
    double *loads;   // by link: the seconds that those need
    double *urgency; // by flow
    uint64_t seed;
} filling;

// Returns the most that any link has left.
static double weigh(filling *state) {
    const weft_batch *batch = state->batch;
    double most = 0;
    memset(state->loads, 0, batch->links * sizeof *state->loads);
    for (int i = 0; i < batch->count; i++) {
        for (int hop = 0; hop < batch->flows[i].hops; hop++) {
            int link = weft_flow_path(batch, &batch->flows[i])[hop];
            most = fmax(most, state->loads[link] += state->left[i] / batch->capacity[link]);
        }
    }
    WEFT_SCOPED double *weights = WEFT_NEW(double, batch->links);
    for (int link = 0; link < batch->links && most > 0; link++)
        weights[link] = pow(state->loads[link] / most, 6);
    for (int i = 0; i < batch->count; i++) {
        state->urgency[i] = 0;
        for (int hop = 0; hop < batch->flows[i].hops; hop++)
            state->urgency[i] += weights[weft_flow_path(batch, &batch->flows[i])[hop]];
    }
    return most;
}

static bool claim(bool *taken, const int *path, int hops) {
    for (int hop = 0; hop < hops; hop++) {
        if (taken[path[hop]])
            return false;
    }
    for (int hop = 0; hop < hops; hop++)
        taken[path[hop]] = true;
    return true;
}

typedef struct {
    weft_ints flows;
    double urgency, seconds;
} candidate;

// Takes flows that share no link, the most urgent first but for some noise, if they beat the best.
static void try_round(filling *state, double noise, double most, candidate *best) {
    const weft_batch *batch = state->batch;
    WEFT_SCOPED double *keys = WEFT_NEW(double, batch->count);
    for (int i = 0; i < batch->count; i++)
        keys[i] = -state->urgency[i] * (1 + noise * weft_random_unit(&state->seed));
    WEFT_SCOPED int *order = weft_order_by(keys, batch->count);
    WEFT_SCOPED bool *taken = WEFT_NEW(bool, batch->links);
    candidate round = {.seconds = INFINITY};
    for (int i = 0; i < batch->count; i++) {
        const weft_net_flow *flow = &batch->flows[order[i]];
        if (state->left[order[i]] > 0 && claim(taken, weft_flow_path(batch, flow), flow->hops)) {
            WEFT_PUSH(round.flows, order[i]);
            round.urgency += state->urgency[order[i]];
            round.seconds =
                fmin(round.seconds, state->left[order[i]] / weft_flow_capacity(batch, flow));
        }
    }
    for (int link = 0; link < batch->links; link++) {
        if (!taken[link])
            round.seconds = fmin(round.seconds, most - state->loads[link]);
    }
    free(round.urgency > best->urgency ? best->flows.items : round.flows.items);
    *best = round.urgency > best->urgency ? round : *best;
}

weft_rounds weft_rounds_by_load(const weft_batch *batch) {
    WEFT_SCOPED double *left = WEFT_NEW(double, batch->count);
    WEFT_SCOPED double *loads = WEFT_NEW(double, batch->links);
    WEFT_SCOPED double *urgency = WEFT_NEW(double, batch->count);
    filling state = {batch, left, loads, urgency, .seed = 0};
    for (int i = 0; i < batch->count; i++)
        left[i] = batch->flows[i].hops ? batch->flows[i].bytes : 0;
    weft_rounds plan = {0};
    double shortest = weigh(&state) / FINEST;
    for (double most; (most = weigh(&state)) > 0; plan.rounds++) {
        candidate best = {.urgency = -1};
        for (int i = 0; i < WEFT_MIN(WORK / batch->count / batch->count + 1, MOST_TRIES); i++)
            try_round(&state, i ? 1 : 0, most, &best);
        for (size_t i = 0; i < best.flows.count; i++) {
            int flow = best.flows.items[i];
            double room =
                fmax(best.seconds, shortest) * weft_flow_capacity(batch, &batch->flows[flow]);
            double bytes = fmin(left[flow], ceil(room * (1 - 1e-12)));
            WEFT_PUSH(plan.pieces, (weft_slice){flow, plan.rounds, bytes});
            left[flow] -= bytes;
        }
        free(best.flows.items);
    }
    weft_rounds_sort(&plan);
    return plan;
}
