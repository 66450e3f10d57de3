#include "fabric/distance.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/random.h"

enum { WORK_LIMIT = 1000 * 1000 * 1000, SOURCES = 64 };

weft_buckets weft_switch_peers(const weft_fabric *fabric) {
    weft_buckets peers = {WEFT_NEW(int, fabric->switches + 1),
                          WEFT_NEW(int, fabric->links - fabric->adapters)};
    for (int number = 0, count = 0; number < fabric->switches; number++) {
        weft_each_link (link, fabric, fabric->adapters + number) {
            if (weft_is_switch(fabric, fabric->to[link]))
                peers.items[count++] = fabric->to[link] - fabric->adapters;
        }
        peers.first[number + 1] = count;
    }
    return peers;
}

weft_wave weft_wave_make(const weft_fabric *fabric) {
    int switches = fabric->switches;
    return (weft_wave){
        .peers = weft_switch_peers(fabric),
        .seen = WEFT_NEW(uint64_t, switches),
        .fresh = WEFT_NEW(uint64_t, switches),
        .next = WEFT_NEW(uint64_t, switches),
        .frontier = WEFT_NEW(int, switches + 1),
        .upcoming = WEFT_NEW(int, switches + 1),
        .switches = switches,
    };
}

void weft_wave_free(weft_wave *wave) {
    weft_buckets_free(&wave->peers);
    free(wave->seen);
    free(wave->fresh);
    free(wave->next);
    free(wave->frontier);
    free(wave->upcoming);
}

void weft_wave_start(weft_wave *wave) {
    memset(wave->seen, 0, wave->switches * sizeof *wave->seen);
    while (wave->count)
        wave->fresh[wave->frontier[--wave->count]] = 0;
    wave->work += wave->switches / 8;
}

void weft_wave_add(weft_wave *wave, int source, int bit) {
    if (!wave->fresh[source])
        wave->frontier[wave->count++] = source;
    wave->seen[source] = wave->fresh[source] |= (uint64_t)1 << bit;
}

// Each switch of the frontier tells its neighbours. Returns the size of the next frontier.
static int push(weft_wave *wave) {
    uint64_t *seen = wave->seen, *fresh = wave->fresh, *next = wave->next;
    int *frontier = wave->frontier, *upcoming = wave->upcoming, count = 0;
    for (int i = 0; i < wave->count; i++) {
        int at = frontier[i], first = wave->peers.first[at], end = wave->peers.first[at + 1];
        uint64_t sources = fresh[at];
        fresh[at] = 0;
        for (int j = first; j < end; j++) { // without branches, which could not be predicted
            int peer = wave->peers.items[j];
            uint64_t arrivals = sources & ~seen[peer];
            upcoming[count] = peer;
            count += (arrivals != 0) & (next[peer] == 0);
            next[peer] |= arrivals;
            seen[peer] |= arrivals;
        }
        wave->work += end - first + 4;
    }
    return count;
}

// Every switch asks its neighbours, which writes less once the frontier is a large part of them.
static int pull(weft_wave *wave) {
    const int *first = wave->peers.first, *peers = wave->peers.items, switches = wave->switches;
    uint64_t *seen = wave->seen, *fresh = wave->fresh, *next = wave->next;
    int *upcoming = wave->upcoming, count = 0;
    for (int at = 0; at < switches; at++) {
        uint64_t sources = 0;
        for (int j = first[at]; j < first[at + 1]; j++)
            sources |= fresh[peers[j]];
        seen[at] |= next[at] = sources & ~seen[at];
        upcoming[count] = at;
        count += next[at] != 0;
    }
    memset(fresh, 0, switches * sizeof *fresh);
    wave->work += first[switches] / 4 + switches;
    return count;
}

void weft_wave_step(weft_wave *wave) {
    uint64_t *fresh = wave->fresh;
    int *frontier = wave->frontier;
    wave->count = wave->count > wave->switches / 5 ? pull(wave) : push(wave);
    wave->fresh = wave->next;
    wave->next = fresh;
    wave->frontier = wave->upcoming;
    wave->upcoming = frontier;
}

// The things to be measured, in groups whose members hang on the same switches. Group s, for each
// switch s, hangs on that alone; an adapter with several cables is a further group.
typedef struct {
    const weft_fabric *fabric;
    const int *weight; // by group: its members
    weft_ints several; // the adapter of each further group
    weft_wave wave;
    uint64_t *reached;            // by further group: the sources that have reached it
    double members, pairs, total; // of all groups; ordered pairs, and the sum of their distances
    int diameter;
} distance_sums;

static void add_source(distance_sums *state, int group, int bit) {
    const weft_fabric *fabric = state->fabric;
    if (group < fabric->switches) {
        weft_wave_add(&state->wave, group, bit);
        return;
    }
    weft_each_link (link, fabric, state->several.items[group - fabric->switches])
        weft_wave_add(&state->wave, fabric->to[link] - fabric->adapters, bit);
}

// Bit b of planes[p] is bit p of source b's weight, so a sum of weights is a few population counts.
static double weigh(const uint64_t *planes, int depth, uint64_t sources) {
    long sum = 0;
    for (int plane = 0; plane < depth; plane++)
        sum += (long)__builtin_popcountll(planes[plane] & sources) << plane;
    return (double)sum;
}

// The pairs of a source's member and any member that the latest step has joined.
static double count_arrivals(distance_sums *state, const uint64_t *planes, int depth) {
    const weft_fabric *fabric = state->fabric;
    weft_wave *wave = &state->wave;
    double pairs = 0;
    for (int i = 0; i < wave->count; i++) {
        int at = wave->frontier[i];
        if (state->weight[at])
            pairs += state->weight[at] * weigh(planes, depth, wave->fresh[at]);
    }
    for (size_t i = 0; i < state->several.count; i++) {
        uint64_t sources = 0;
        weft_each_link (link, fabric, state->several.items[i])
            sources |= wave->seen[fabric->to[link] - fabric->adapters];
        pairs += weigh(planes, depth, sources & ~state->reached[i]);
        state->reached[i] = sources;
    }
    wave->work += 4 * (long)state->several.count;
    return pairs;
}

static void measure_from(distance_sums *state, const int *groups, int count, int end_links) {
    uint64_t planes[32] = {0};
    int depth = 0;
    weft_wave_start(&state->wave);
    memset(state->reached, 0, state->several.count * sizeof *state->reached);
    for (int bit = 0; bit < count; bit++) {
        add_source(state, groups[bit], bit);
        for (int plane = 0, weight = state->weight[groups[bit]]; weight; weight /= 2) {
            planes[plane++] |= (uint64_t)(weight % 2) << bit;
            depth = WEFT_MAX(depth, plane);
        }
    }
    double selves = weigh(planes, depth, UINT64_MAX), missing = selves * (state->members - 1);
    for (int distance = end_links; state->wave.count; distance++, selves = 0) {
        double pairs = count_arrivals(state, planes, depth) - selves;
        state->pairs += pairs;
        state->total += pairs * distance;
        if (pairs > 0)
            state->diameter = WEFT_MAX(state->diameter, distance);
        if ((missing -= pairs) <= 0)
            break;
        weft_wave_step(&state->wave);
    }
}

// Sources go in random order, so that stopping early leaves a fair sample.
static weft_distances measure(const weft_fabric *fabric, const int *weight, weft_ints several,
                              int end_links) {
    WEFT_SCOPED uint64_t *reached = WEFT_NEW(uint64_t, several.count);
    WEFT_SCOPED weft_ints groups = {0};
    distance_sums state = {fabric, weight, several, weft_wave_make(fabric), .reached = reached};
    for (int group = 0; group < fabric->switches + (int)several.count; group++) {
        state.members += weight[group];
        if (weight[group])
            WEFT_PUSH(groups, group);
    }
    int count = (int)groups.count, done = 0;
    weft_shuffle(&(uint64_t){1}, groups.items, count);
    for (; done < count && state.wave.work < WORK_LIMIT; done += SOURCES)
        measure_from(&state, groups.items + done, WEFT_MIN(SOURCES, count - done), end_links);
    weft_wave_free(&state.wave);
    double aspl = state.pairs > 0 ? state.total / state.pairs : 0;
    return (weft_distances){state.diameter, aspl, done < count};
}

// In a grid the dimensions add up, and each has a closed form.
static weft_distances measure_grid(const weft_fabric *fabric, double members, int end_links) {
    weft_distances result = {0};
    if (members < 2)
        return result;
    double mean = 0; // over all ordered pairs, a member with itself too
    for (int i = 0; i < fabric->shape.dimensions; i++) {
        long side = fabric->shape.sizes[i], quarter_square = side * side / 4;
        result.diameter += fabric->shape.wraps ? side / 2 : side - 1;
        mean += (fabric->shape.wraps ? quarter_square : (double)(side * side - 1) / 3) / side;
    }
    result.diameter += end_links;
    result.aspl = mean * members / (members - 1) + end_links;
    return result;
}

weft_distances weft_adapter_distances(const weft_fabric *fabric, const int *adapters, int count) {
    if (!adapters && fabric->shape.dimensions && !fabric->damaged)
        return measure_grid(fabric, fabric->adapters, 2);
    count = adapters ? count : fabric->adapters;
    WEFT_SCOPED int *weight = WEFT_NEW(int, fabric->switches + count);
    WEFT_SCOPED weft_ints several = {0};
    for (int i = 0; i < count; i++) {
        int adapter = adapters ? adapters[i] : i;
        bool single = weft_node_degree(fabric, adapter) == 1;
        weight[single ? weft_adapter_switch(fabric, adapter)
                      : fabric->switches + (int)several.count]++;
        if (!single)
            WEFT_PUSH(several, adapter);
    }
    return measure(fabric, weight, several, 2);
}

weft_distances weft_switch_distances(const weft_fabric *fabric) {
    if (fabric->shape.dimensions && !fabric->damaged)
        return measure_grid(fabric, fabric->switches, 0);
    WEFT_SCOPED int *weight = WEFT_NEW(int, fabric->switches);
    for (int number = 0; number < fabric->switches; number++)
        weight[number] = 1;
    return measure(fabric, weight, (weft_ints){0}, 0);
}
