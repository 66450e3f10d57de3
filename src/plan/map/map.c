#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "fabric/route.h"
#include "flow/batch.h"
#include "flow/model.h"
#include "flow/traffic.h"
#include "plan/map.h"
#include "plan/map/steps.h"

enum { PEERS_KEPT = 64 };

static int compare_pairs(const void *one, const void *other) {
    const weft_demand *a = one, *b = other;
    return a->source != b->source ? a->source - b->source : a->destination - b->destination;
}

void weft_merge_pairs(weft_traffic *traffic) {
    weft_demand *all = traffic->messages.items;
    size_t kept = 0;
    qsort(all, traffic->messages.count, sizeof *all, compare_pairs);
    for (size_t i = 0; i < traffic->messages.count; i++) {
        if (kept && !compare_pairs(&all[kept - 1], &all[i]))
            all[kept - 1].bytes += all[i].bytes;
        else
            all[kept++] = all[i];
    }
    traffic->messages.count = kept;
}

static int heavier_first(const void *one, const void *other) {
    const weft_demand *a = one, *b = other;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) * 2 - 1 : compare_pairs(a, b);
}

// The heaviest pairs, which hold all but a hundredth of the bytes unless they are too many.
static weft_traffic essence(const weft_traffic *traffic) {
    weft_traffic pairs = {.ranks = traffic->ranks};
    double total = 0;
    for (size_t i = 0; i < traffic->messages.count; i++) {
        weft_demand message = traffic->messages.items[i];
        if (message.bytes > 0 && message.source != message.destination) {
            WEFT_PUSH(pairs.messages, message);
            total += message.bytes;
        }
    }
    if (!pairs.messages.count)
        return pairs;
    weft_merge_pairs(&pairs);
    weft_demand *all = pairs.messages.items;
    qsort(all, pairs.messages.count, sizeof *all, heavier_first);
    size_t kept = 0, most = WEFT_MIN(pairs.messages.count, (size_t)PEERS_KEPT * pairs.ranks);
    for (double held = 0; kept < most && held < 0.99 * total; kept++)
        held += all[kept].bytes;
    while (kept < pairs.messages.count && all[kept].bytes == all[kept - 1].bytes)
        kept++; // to keep only some of equals would invent a pattern
    pairs.messages.count = kept;
    return pairs;
}

typedef struct {
    weft_router *router;
    const weft_traffic *traffic;
    double latency, tolerance;
    int *best;
    weft_map_times *times; // whose `seconds` are those of `best`
    double byte_hops;      // likewise
} comparison;

static double count_byte_hops(const weft_batch *batch) {
    double sum = 0;
    for (int i = 0; i < batch->count; i++)
        sum += batch->flows[i].bytes * batch->flows[i].hops;
    return sum;
}

// Keeps the order if it is the best so far. Returns its time, or INFINITY if it cannot be routed.
// Trunks that are only assumed never to block may yet do so, so there shorter routes break a tie.
static double try_order(comparison *state, const int *hosts) {
    WEFT_FREED_BY(weft_batch_free) weft_batch batch;
    if (weft_batch_spread(&batch, state->router, state->traffic, hosts, state->latency))
        return INFINITY;
    double seconds = weft_simulate(&batch, state->tolerance, NULL), best = state->times->seconds;
    double byte_hops = count_byte_hops(&batch);
    bool tie = weft_router_fabric(state->router)->unknown_trunks && fabs(seconds / best - 1) < 1e-9;
    if (tie ? byte_hops < state->byte_hops : seconds < best) {
        state->byte_hops = byte_hops;
        memcpy(state->best, hosts, state->traffic->ranks * sizeof *hosts);
    }
    state->times->seconds = fmin(seconds, best);
    return seconds;
}

int weft_map(weft_router *router, const weft_traffic *traffic, double latency, double tolerance,
             int *hosts, weft_map_times *times) {
    int ranks = traffic->ranks;
    comparison state = {router, traffic, latency, tolerance, hosts, times, INFINITY};
    WEFT_SCOPED int *given = memcpy(WEFT_NEW(int, ranks), hosts, ranks * sizeof *hosts);
    times->seconds = INFINITY;
    times->unmapped_seconds = times->scotch_seconds = try_order(&state, given);
    if (times->seconds == INFINITY)
        return WEFT_ERR_INPUT;
    WEFT_FREED_BY(weft_traffic_free) weft_traffic pairs = essence(traffic);
    if (!pairs.messages.count || !memcmp(given, given + 1, (ranks - 1) * sizeof *given)) // one host
        return WEFT_OK;
#ifdef WEFT_WITHOUT_SCOTCH
    times->scotch_seconds = INFINITY;
#else
    WEFT_SCOPED int *mapped = WEFT_NEW(int, ranks);
    WEFT_TRY(weft_map_with_scotch(weft_router_fabric(router), &pairs, given, mapped));
    times->scotch_seconds = try_order(&state, mapped);
    weft_map_refine(router, &pairs, mapped);
    try_order(&state, mapped);
#endif
    weft_map_refine(router, &pairs, given);
    try_order(&state, given);
    return WEFT_OK;
}
