// Fills one round after another, so as to keep busy the links that have most left to carry. A round
// ends when one of its flows does, or when a link that it leaves idle has become the busiest.

#include "base/random.h"
#include "flow/schedule.h"

enum { MOST_TRIES = 16, WORK = 1 << 16, FINEST = 64 }; // no round is under 1 / FINEST of the bound

typedef struct {
    const weft_batch *batch;
    double *left;    // by flow: bytes
    double *loads;   // by link: the seconds that those need
    double *urgency; // by link
    double *keys;    // by flow
    bool *taken;     // by link
    uint64_t seed;
} filling;

static double urgency_of(const filling *state, const weft_flow *flow) {
    double sum = 0;
    for (int hop = 0; hop < flow->hops; hop++)
        sum += state->urgency[weft_flow_path(state->batch, flow)[hop]];
    return sum;
}

// Returns the most that any link has left.
static double weigh_links(filling *state) {
    const weft_batch *batch = state->batch;
    double most = 0;
    for (int link = 0; link < batch->links; link++)
        state->loads[link] = 0;
    for (int i = 0; i < batch->count; i++) {
        for (int hop = 0; hop < batch->flows[i].hops; hop++) {
            int link = weft_flow_path(batch, &batch->flows[i])[hop];
            most = fmax(most, state->loads[link] += state->left[i] / batch->capacity[link]);
        }
    }
    for (int link = 0; link < batch->links && most > 0; link++)
        state->urgency[link] = pow(state->loads[link] / most, 6);
    return most;
}

static bool claim(filling *state, const weft_flow *flow) {
    const int *path = weft_flow_path(state->batch, flow);
    for (int hop = 0; hop < flow->hops; hop++) {
        if (state->taken[path[hop]])
            return false;
    }
    for (int hop = 0; hop < flow->hops; hop++)
        state->taken[path[hop]] = true;
    return true;
}

static void release_links(filling *state) {
    for (int link = 0; link < state->batch->links; link++)
        state->taken[link] = false;
}

// Takes flows that share no link, the most urgent first but for some noise. Returns their urgency.
static double try_round(filling *state, double noise, weft_ints *chosen) {
    const weft_batch *batch = state->batch;
    for (int i = 0; i < batch->count; i++) {
        double draw = weft_random_unit(&state->seed);
        state->keys[i] = -urgency_of(state, &batch->flows[i]) * (1 + noise * draw);
    }
    int *order = weft_order_by(state->keys, batch->count);
    double urgency = 0;
    release_links(state);
    for (int i = 0; i < batch->count; i++) {
        const weft_flow *flow = &batch->flows[order[i]];
        if (state->left[order[i]] > 0 && claim(state, flow)) {
            WEFT_PUSH(*chosen, order[i]);
            urgency += urgency_of(state, flow);
        }
    }
    free(order);
    return urgency;
}

static weft_ints choose_round(filling *state) {
    int count = state->batch->count, tries = WEFT_MIN(WORK / count / count + 1, MOST_TRIES);
    weft_ints best = {0};
    double most = -1;
    for (int i = 0; i < tries; i++) {
        weft_ints other = {0};
        double urgency = try_round(state, i ? 1 : 0, &other);
        free(urgency > most ? best.items : other.items);
        best = urgency > most ? other : best;
        most = fmax(most, urgency);
    }
    return best;
}

static double round_length(filling *state, const weft_ints *chosen, double most) {
    const weft_batch *batch = state->batch;
    double length = INFINITY;
    release_links(state);
    for (size_t i = 0; i < chosen->count; i++) {
        const weft_flow *flow = &batch->flows[chosen->items[i]];
        claim(state, flow);
        length = fmin(length, state->left[chosen->items[i]] / weft_flow_capacity(batch, flow));
    }
    for (int link = 0; link < batch->links; link++) {
        if (!state->taken[link])
            length = fmin(length, most - state->loads[link]);
    }
    return length;
}

static int by_flow(const void *a, const void *b) {
    const weft_piece *x = a, *y = b;
    return x->flow != y->flow ? x->flow - y->flow : x->round - y->round;
}

weft_rounds weft_rounds_by_load(const weft_batch *batch) {
    filling state = {.batch = batch,
                     .left = WEFT_NEW(double, batch->count),
                     .loads = WEFT_NEW(double, batch->links),
                     .urgency = WEFT_NEW(double, batch->links),
                     .keys = WEFT_NEW(double, batch->count),
                     .taken = WEFT_NEW(bool, batch->links)};
    for (int i = 0; i < batch->count; i++)
        state.left[i] = batch->flows[i].hops ? batch->flows[i].bytes : 0;
    weft_rounds plan = {0};
    double shortest = weigh_links(&state) / FINEST;
    for (double most; (most = weigh_links(&state)) > 0; plan.rounds++) {
        weft_ints chosen = choose_round(&state);
        double length = fmax(round_length(&state, &chosen, most), shortest);
        for (size_t i = 0; i < chosen.count; i++) {
            int flow = chosen.items[i];
            double room = length * weft_flow_capacity(batch, &batch->flows[flow]);
            double bytes = fmin(state.left[flow], ceil(room * (1 - 1e-12)));
            WEFT_PUSH(plan.pieces, (weft_piece){flow, plan.rounds, bytes});
            state.left[flow] -= bytes;
        }
        free(chosen.items);
    }
    if (plan.pieces.count)
        qsort(plan.pieces.items, plan.pieces.count, sizeof *plan.pieces.items, by_flow);
    free(state.left);
    free(state.loads);
    free(state.urgency);
    free(state.keys);
    free(state.taken);
    return plan;
}
