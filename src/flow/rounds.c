// Each flow, the longest first, takes the earliest rounds in which all its links are free. A round
// lasts as long as its longest piece, so skewed sizes waste time; cutting long flows into pieces of
// one length wastes less but makes more rounds. Several lengths are tried, and the best kept.
// A small batch can also afford to have its rounds filled one by one (rounds_by_load.c).

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "flow/batch.h"
#include "flow/schedule.h"
#include "flow/traffic.h"

enum { MAX_PIECES = 1 << 22, FINEST_CUT = 16, SMALL_BATCH = 1024 };

// The rounds in which a link is taken: a bit for each, kept only over the stretch that has any.
typedef struct {
    uint64_t *words;
    int first, count; // the stretch, in words
    int full;         // every word before this one is all ones
} calendar;

static uint64_t read_word(const calendar *link, int word) {
    return word >= link->first && word < link->first + link->count ? link->words[word - link->first]
                                                                   : 0;
}

static void book(calendar *link, int round) {
    int word = round / 64, first = link->first, end = first + link->count;
    if (!link->count || word < first || word >= end) {
        first = !link->count ? word : word < first ? WEFT_MAX(word - link->count, 0) : first;
        end = !link->count || word >= end ? word + 1 + link->count : end;
        uint64_t *words = WEFT_NEW(uint64_t, end - first);
        if (link->count)
            memcpy(words + (link->first - first), link->words, link->count * sizeof *words);
        free(link->words);
        *link = (calendar){words, first, end - first, link->full};
    }
    link->words[word - link->first] |= (uint64_t)1 << round % 64;
    while (read_word(link, link->full) == UINT64_MAX)
        link->full++;
}

// Books and returns the first round, from `round` on, that is free on the whole path.
static int book_path(calendar *calendars, const int *path, int hops, int round) {
    for (int hop = 0; hop < hops; hop++)
        round = WEFT_MAX(round, 64 * calendars[path[hop]].full);
    uint64_t taken = ((uint64_t)1 << round % 64) - 1;
    for (int word = round / 64;; word++, taken = 0) {
        for (int hop = 0; hop < hops && ~taken; hop++)
            taken |= read_word(&calendars[path[hop]], word);
        if (~taken) {
            round = 64 * word + __builtin_ctzll(~taken);
            break;
        }
    }
    for (int hop = 0; hop < hops; hop++)
        book(&calendars[path[hop]], round);
    return round;
}

static void time_rounds(const weft_batch *batch, double pause, double headroom, weft_rounds *plan) {
    WEFT_SCOPED double *lengths = WEFT_NEW(double, plan->rounds);
    free(plan->starts);
    plan->starts = WEFT_NEW(double, plan->rounds);
    for (size_t i = 0; i < plan->pieces.count; i++) {
        const weft_slice *piece = &plan->pieces.items[i];
        const weft_net_flow *flow = &batch->flows[piece->flow];
        double length = piece->bytes * (1 + headroom) / weft_flow_capacity(batch, flow) +
                        flow->hops * batch->latency;
        lengths[piece->round] = WEFT_MAX(lengths[piece->round], length);
        plan->starts[piece->round] = WEFT_MAX(plan->starts[piece->round], flow->start);
    }
    for (int round = 0; round < plan->rounds; round++) {
        plan->starts[round] = WEFT_MAX(plan->starts[round], round ? plan->seconds + pause : 0);
        plan->seconds = plan->starts[round] + lengths[round];
    }
    for (int i = 0; i < batch->count; i++)
        plan->seconds = fmax(plan->seconds, weft_flow_ready(batch, &batch->flows[i]));
}

// `lengths` holds the seconds that each flow would take alone, and `cut` the most for one piece.
static weft_rounds make_rounds(const weft_batch *batch, const int *order, const double *lengths,
                               double cut, double pause) {
    weft_rounds plan = {0};
    WEFT_SCOPED calendar *calendars = WEFT_NEW(calendar, batch->links);
    for (int i = 0; i < batch->count; i++) {
        const weft_net_flow *flow = &batch->flows[order[i]];
        int pieces = weft_flow_moves(flow) ? (int)fmax(ceil(lengths[order[i]] / cut - 1e-9), 1) : 0;
        for (int piece = 0, round = 0; piece < pieces; piece++) {
            round = book_path(calendars, weft_flow_path(batch, flow), flow->hops, round);
            // Whole bytes in every piece, with any odd ones in the last.
            double whole = pieces > 1 ? floor(flow->bytes * cut / lengths[order[i]]) : 0;
            double bytes = piece + 1 < pieces ? whole : flow->bytes - whole * piece;
            WEFT_PUSH(plan.pieces, (weft_slice){order[i], round, bytes});
            plan.rounds = WEFT_MAX(plan.rounds, round + 1);
        }
    }
    for (int link = 0; link < batch->links; link++)
        free(calendars[link].words);
    time_rounds(batch, pause, 0, &plan);
    return plan;
}

typedef struct {
    const weft_traffic *traffic;
    const double *lengths;
    const double *pressures; // by flow: the load of its busiest link, or zeros to leave that out
} ranking;

static int distance_ahead(const weft_traffic *traffic, const weft_demand *message) {
    return (message->destination - message->source + traffic->ranks) % traffic->ranks;
}

// Among flows of one length, those that go the same number of ranks ahead are taken together: they
// form a permutation, which on a full fat tree is a perfect round.
static int compare_flows(const void *a, const void *b, void *context) {
    const ranking *by = context;
    int first = *(const int *)a, second = *(const int *)b;
    const weft_demand *one = &by->traffic->messages.items[first];
    const weft_demand *other = &by->traffic->messages.items[second];
    if (one->start != other->start)
        return one->start < other->start ? -1 : 1;
    if (by->pressures[first] != by->pressures[second])
        return by->pressures[first] > by->pressures[second] ? -1 : 1;
    if (by->lengths[first] != by->lengths[second])
        return by->lengths[first] > by->lengths[second] ? -1 : 1;
    int ahead = distance_ahead(by->traffic, one) - distance_ahead(by->traffic, other);
    return ahead ? ahead : first - second;
}

static void keep_better(weft_rounds *best, weft_rounds other) {
    bool better = other.seconds < best->seconds * (1 - 1e-9);
    weft_rounds_free(better ? best : &other);
    *best = better ? other : *best;
}

static weft_rounds best_rounds(const weft_batch *batch, const weft_traffic *traffic, double pause,
                               double headroom) {
    WEFT_SCOPED double *lengths = WEFT_NEW(double, batch->count);
    WEFT_SCOPED double *pressures = WEFT_NEW(double, batch->count);
    WEFT_SCOPED int *order = WEFT_NEW(int, batch->count);
    ranking by = {traffic, lengths, pressures};
    double total = 0, longest = 0;
    int moving = 0;
    for (int i = 0; i < batch->count; i++) {
        const weft_net_flow *flow = &batch->flows[order[i] = i];
        total += lengths[i] = flow->bytes / weft_flow_capacity(batch, flow);
        longest = WEFT_MAX(longest, lengths[i]);
        moving += weft_flow_moves(flow);
    }
    qsort_r(order, batch->count, sizeof *order, compare_flows, &by);
    weft_rounds best = make_rounds(batch, order, lengths, INFINITY, pause);
    bool even = longest * moving <= total * (1 + 1e-9); // cutting cannot help
    double good_enough = 1.01 * weft_batch_bound(batch);
    if (best.seconds > good_enough && batch->count <= SMALL_BATCH) {
        weft_rounds other = weft_rounds_by_load(batch);
        time_rounds(batch, pause, 0, &other);
        keep_better(&best, other);
        good_enough *= 1.04;
    }
    // Once pieces are of one length, what matters is to keep the busiest links from ever idling.
    if (best.seconds > good_enough) {
        WEFT_SCOPED double *loads = weft_batch_loads(batch);
        for (int i = 0; i < batch->count; i++)
            pressures[i] = weft_flow_most(batch, &batch->flows[i], loads);
        qsort_r(order, batch->count, sizeof *order, compare_flows, &by);
    }
    for (long parts = 1; parts <= FINEST_CUT && moving * (parts + 1) <= MAX_PIECES; parts *= 2) {
        double cut = total / moving / (double)parts;
        if (best.seconds <= good_enough || !(cut > 0) || (parts > 1 && even))
            continue;
        keep_better(&best, make_rounds(batch, order, lengths, cut, pause));
    }
    if (headroom > 0)
        time_rounds(batch, pause, headroom, &best);
    return best;
}

// A copy in which each lane of a trunk is a link. Flows take the lanes in turn.
static weft_batch split_trunks(const weft_batch *batch) {
    weft_batch split = {WEFT_NEW(weft_net_flow, batch->count), batch->count, batch->pieces,
                        .latency = batch->latency};
    WEFT_SCOPED int *flows_on = WEFT_NEW(int, batch->links);
    WEFT_SCOPED int *first_lane = WEFT_NEW(int, batch->links + 1);
    int hops = 0;
    for (int i = 0; i < batch->count; i++) {
        split.flows[i] = batch->flows[i];
        hops += batch->flows[i].hops;
    }
    for (int i = 0; i < hops; i++)
        flows_on[batch->paths[i]]++;
    for (int link = 0; link < batch->links; link++)
        first_lane[link + 1] = first_lane[link] + WEFT_MIN(flows_on[link], batch->lanes[link]);
    split.links = first_lane[batch->links];
    split.paths = WEFT_NEW(int, hops + 1);
    split.capacity = WEFT_NEW(double, split.links);
    for (int i = 0; i < hops; i++) {
        int link = batch->paths[i], lanes = batch->lanes[link];
        split.paths[i] = first_lane[link] + --flows_on[link] % lanes;
        split.capacity[split.paths[i]] = batch->capacity[link] / (lanes == INT32_MAX ? 1 : lanes);
    }
    return split;
}

weft_rounds weft_schedule_rounds(const weft_batch *batch, const weft_traffic *traffic, double pause,
                                 double headroom) {
    if (!batch->lanes)
        return best_rounds(batch, traffic, pause, headroom);
    WEFT_FREED_BY(weft_batch_free) weft_batch split = split_trunks(batch);
    return best_rounds(&split, traffic, pause, headroom);
}

static int by_flow(const void *a, const void *b) {
    const weft_slice *x = a, *y = b;
    return x->flow != y->flow ? x->flow - y->flow : x->round - y->round;
}

void weft_rounds_sort(weft_rounds *rounds) {
    if (rounds->pieces.count)
        qsort(rounds->pieces.items, rounds->pieces.count, sizeof(weft_slice), by_flow);
}

void weft_rounds_free(weft_rounds *rounds) {
    free(rounds->pieces.items);
    free(rounds->starts);
}
