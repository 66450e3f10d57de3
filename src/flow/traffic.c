#include "flow/traffic.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/random.h"
#include "base/setting.h"
#include "fabric/spec.h"

static int check_count(double messages) {
    if (messages > WEFT_MAX_MESSAGES)
        return weft_fail(WEFT_ERR_INPUT, "the traffic is over the limit of %d messages",
                         WEFT_MAX_MESSAGES);
    return WEFT_OK;
}

int weft_traffic_add(weft_traffic *traffic, weft_demand message) {
    WEFT_TRY(check_count((double)traffic->messages.count + 1));
    WEFT_PUSH(traffic->messages, message);
    traffic->ranks = WEFT_MAX(traffic->ranks, WEFT_MAX(message.source, message.destination) + 1);
    return WEFT_OK;
}

void weft_traffic_free(weft_traffic *traffic) {
    free(traffic->messages.items);
    weft_names_free(&traffic->assumptions);
    *traffic = (weft_traffic){0};
}

// Writes `count` as a product of sides that are as even as can be, and returns the first and
// longest.
static int split_evenly(int count, int dimensions, int *sides) {
    if (dimensions == 1)
        return *sides = count;
    for (int side = (int)pow(count, 1.0 / dimensions);; side++) {
        if (count % side == 0 && split_evenly(count / side, dimensions - 1, sides + 1) <= side)
            return *sides = side;
    }
}

typedef struct {
    weft_spec spec;
    weft_traffic *traffic;
    int ranks, dimensions;
    double bytes, spread;
    uint64_t seed;
} pattern;

// Call this once every value has been taken, with the most messages that there will be.
static int admit(pattern *state, double messages) {
    WEFT_TRY(weft_spec_finish(&state->spec));
    if (check_count(messages))
        return weft_spec_fail(&state->spec, "over %d ranks, %s; give fewer with --ranks",
                              state->ranks, weft_error_text());
    return WEFT_OK;
}

static void emit(pattern *state, int source, int destination) {
    double factor = 1 + state->spread * (2 * weft_random_unit(&state->seed) - 1);
    if (source != destination)
        WEFT_PUSH(state->traffic->messages,
                  (weft_demand){source, destination, round(state->bytes * factor), 0});
}

static int all_to_all(pattern *state) {
    WEFT_TRY(admit(state, (double)state->ranks * (state->ranks - 1)));
    for (int source = 0; source < state->ranks; source++) {
        for (int destination = 0; destination < state->ranks; destination++)
            emit(state, source, destination);
    }
    return WEFT_OK;
}

// Each rank sends to its distinct neighbours in a grid that wraps round.
static int stencil(pattern *state) {
    int sides[3], dimensions = state->dimensions;
    WEFT_TRY(admit(state, 2.0 * dimensions * state->ranks));
    split_evenly(state->ranks, dimensions, sides);
    for (int rank = 0; rank < state->ranks; rank++) {
        for (int i = 0, stride = 1; i < dimensions; stride *= sides[i++]) {
            int side = sides[i], here = rank / stride % side;
            emit(state, rank, rank + ((here + 1) % side - here) * stride);
            if (side > 2)
                emit(state, rank, rank + ((here + side - 1) % side - here) * stride);
        }
    }
    return WEFT_OK;
}

// A ring is the shift by one.
static int shift(pattern *state) {
    long distance = state->dimensions ? 1 : state->ranks / 2;
    if (!state->dimensions)
        WEFT_TRY(weft_spec_whole(&state->spec, "by", 0, WEFT_MAX_RANKS, &distance));
    WEFT_TRY(admit(state, state->ranks));
    for (int rank = 0; rank < state->ranks; rank++)
        emit(state, rank, (int)((rank + distance) % state->ranks));
    return WEFT_OK;
}

static int incast(pattern *state) {
    WEFT_TRY(admit(state, state->ranks));
    for (int rank = 1; rank < state->ranks; rank++)
        emit(state, rank, 0);
    return WEFT_OK;
}

// Each rank sends to `degree` distinct others: the first steps of a shuffle of the distances.
static int random_peers(pattern *state) {
    long degree = 0;
    int others = state->ranks - 1;
    WEFT_TRY(weft_spec_whole(&state->spec, "degree", 1, others, &degree));
    WEFT_TRY(admit(state, (double)degree * state->ranks));
    WEFT_SCOPED int *distances = WEFT_NEW(int, others);
    for (int i = 0; i < others; i++)
        distances[i] = i + 1;
    for (int rank = 0; rank < state->ranks; rank++) {
        for (int i = 0; i < degree; i++) {
            int pick = i + weft_random_below(&state->seed, others - i), distance = distances[pick];
            distances[pick] = distances[i];
            distances[i] = distance;
            emit(state, rank, (rank + distance) % state->ranks);
        }
    }
    return WEFT_OK;
}

static const struct family {
    const char *name;
    int (*make)(pattern *state);
    int dimensions; // of the grid that the ranks form, if any
} families[] = {
    {"alltoall", all_to_all, 0}, {"stencil2d", stencil, 2}, {"stencil3d", stencil, 3},
    {"ring", shift, 1},          {"shift", shift, 0},       {"incast", incast, 0},
    {"random", random_peers, 0},
};

static const struct family *find_family(const char *source) {
    for (size_t i = 0; i < WEFT_COUNT(families); i++) {
        if (weft_spec_is(source, families[i].name))
            return &families[i];
    }
    return NULL;
}

bool weft_is_pattern(const char *source) {
    return find_family(source);
}

int weft_traffic_generate(const char *source, int ranks, weft_traffic *traffic) {
    pattern state = {.traffic = traffic, .ranks = ranks};
    weft_spec *spec = &state.spec;
    WEFT_TRY(weft_spec_read(spec, source));
    const struct family *family = find_family(source);
    if (!family)
        return weft_spec_fail(spec, "there is no such pattern");
    const char *size = weft_spec_take(spec, "bytes");
    if (!size && !(size = weft_spec_take(spec, "")))
        return weft_spec_fail(spec, "give the size of a message, as in bytes=64KiB");
    uint64_t bytes;
    long seed = 1;
    if (weft_parse_bytes(size, &bytes))
        return weft_spec_fail(spec, "%s", weft_error_text());
    WEFT_TRY(weft_spec_number(spec, "spread", 0, 1, &state.spread));
    WEFT_TRY(weft_spec_whole(spec, "seed", 0, INT64_MAX, &seed));
    state.bytes = (double)bytes;
    state.seed = seed;
    traffic->ranks = ranks;
    state.dimensions = family->dimensions;
    return family->make(&state);
}
