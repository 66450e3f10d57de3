#include "flow/sharing.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"

// A link this close to its capacity is full; the margin is just above the rounding of long sums.
#define SLACK 1e-12

enum { ABSENT, SETTLED, RISING };
enum { FETCHED_TOGETHER = 16 };

// By link, whether all its flows go on to one same link that is no faster, which then always fills
// first. So it is on the way down a tree. The caller frees them.
static bool *find_covered_links(const weft_batch *batch) {
    WEFT_SCOPED int *successors = WEFT_NEW(int, batch->links); // plus one; -1 for none or several
    for (const weft_net_flow *flow = batch->flows; flow < batch->flows + batch->count; flow++) {
        const int *path = weft_flow_path(batch, flow);
        for (int hop = 0; hop < flow->hops; hop++) {
            int next = hop + 1 < flow->hops ? path[hop + 1] + 1 : -1,
                *known = &successors[path[hop]];
            *known = !*known || *known == next ? next : -1;
        }
    }
    bool *covered = WEFT_NEW(bool, batch->links);
    for (int link = 0; link < batch->links; link++)
        covered[link] =
            successors[link] > 0 && batch->capacity[successors[link] - 1] <= batch->capacity[link];
    return covered;
}

// Gives each flow its path, and counts each link's flows.
static void lay_paths(weft_sharing *sharing) {
    const weft_batch *batch = sharing->batch;
    WEFT_SCOPED bool *covered = find_covered_links(batch);
    weft_ints paths = {0};
    for (int i = 0; i < batch->count; i++) {
        const weft_net_flow *flow = &batch->flows[i];
        int first = (int)paths.count;
        for (int hop = 0; hop < flow->hops; hop++) {
            int link = weft_flow_path(batch, flow)[hop];
            if (covered[link])
                continue;
            WEFT_PUSH(paths, link);
            sharing->links[link].count++;
        }
        double capacity = weft_flow_capacity(batch, flow);
        sharing->flows[i] = (weft_shared_flow){.limit = WEFT_MIN(flow->limit, capacity),
                                               .first = first,
                                               .hops = (int)paths.count - first};
    }
    sharing->paths = paths.items;
}

weft_sharing weft_sharing_make(const weft_batch *batch) {
    weft_sharing sharing = {
        .batch = batch,
        .flows = WEFT_NEW(weft_shared_flow, batch->count),
        .links = WEFT_NEW(weft_shared_link, batch->links),
        .levels = WEFT_NEW(double, batch->links),
        .states = WEFT_NEW(uint8_t, batch->count),
        .unsettled = weft_heap_make(batch->links),
        .waiting = weft_ladder_make(batch->links),
        .limited = weft_heap_make(batch->count),
    };
    lay_paths(&sharing);
    int total = 0, most = 0;
    for (int link = 0; link < batch->links; link++) {
        int count = sharing.links[link].count;
        sharing.links[link] = (weft_shared_link){batch->capacity[link], .first = total};
        sharing.levels[link] = INFINITY;
        total += count;
        most = WEFT_MAX(most, count);
    }
    sharing.members = WEFT_NEW(int, total);
    sharing.offers = WEFT_NEW(double, most);
    sharing.spare = WEFT_NEW(double, most);
    sharing.chosen = WEFT_NEW(int, most);
    return sharing;
}

void weft_sharing_free(weft_sharing *sharing) {
    free(sharing->flows);
    free(sharing->links);
    free(sharing->paths);
    free(sharing->levels);
    free(sharing->members);
    free(sharing->states);
    free(sharing->present.items);
    free(sharing->changed.items);
    free(sharing->newcomers.items);
    free(sharing->offers);
    free(sharing->spare);
    free(sharing->chosen);
    weft_heap_free(&sharing->unsettled);
    weft_heap_free(&sharing->limited);
    weft_ladder_free(&sharing->waiting);
}

void weft_sharing_add(weft_sharing *sharing, int number) {
    weft_shared_flow *flow = &sharing->flows[number];
    for (int hop = 0; hop < flow->hops; hop++) {
        weft_shared_link *link = &sharing->links[sharing->paths[flow->first + hop]];
        sharing->members[link->first + link->count++] = number;
        link->live++;
    }
    sharing->states[number] = SETTLED;
    WEFT_PUSH(sharing->present, number);
    sharing->active_hops += flow->hops;
    WEFT_PUSH(sharing->newcomers, number);
}

void weft_sharing_remove(weft_sharing *sharing, int number) {
    const weft_shared_flow *flow = &sharing->flows[number];
    for (int hop = 0; hop < flow->hops; hop++)
        sharing->links[sharing->paths[flow->first + hop]].live--;
    sharing->states[number] = ABSENT;
    sharing->active_hops -= flow->hops;
    WEFT_PUSH(sharing->newcomers, number);
}

static void record_rate(weft_sharing *sharing, int number, double rate) {
    weft_shared_flow *flow = &sharing->flows[number];
    if (rate != flow->rate && sharing->states[number] != ABSENT && !flow->changed) {
        flow->changed = true;
        WEFT_PUSH(sharing->changed, number);
    }
    flow->rate = rate;
}

// Returns the link's flows, after dropping those that have ended.
static int *live_members(weft_sharing *sharing, weft_shared_link *link) {
    int *members = sharing->members + link->first, count = 0;
    if (link->count == link->live)
        return members;
    for (int i = 0; i < link->count; i++) {
        members[count] = members[i];
        count += sharing->states[members[i]] != ABSENT;
    }
    link->count = count;
    return members;
}

static void freeze(weft_sharing *sharing, int number, double rate) {
    weft_shared_flow *flow = &sharing->flows[number];
    sharing->states[number] = SETTLED;
    record_rate(sharing, number, rate);
    for (int hop = 0; hop < flow->hops; hop++) {
        weft_shared_link *link = &sharing->links[sharing->paths[flow->first + hop]];
        link->load += rate;
        link->rising--;
    }
}

// Fixes every rising flow of a link at the link's level.
static void saturate(weft_sharing *sharing, int number, double level) {
    weft_shared_link *link = &sharing->links[number];
    const int *members = live_members(sharing, link);
    int *rising = sharing->chosen, count = 0;
    sharing->levels[number] = level;
    for (int i = 0; i < link->count; i++) {
        rising[count] = members[i];
        count += sharing->states[members[i]] == RISING;
    }
    // In a large batch nearly every flow, path and link misses the cache, so ask for them ahead.
    for (int start = 0; start < count; start += FETCHED_TOGETHER) {
        int end = WEFT_MIN(start + FETCHED_TOGETHER, count);
        for (int i = start; i < end; i++)
            __builtin_prefetch(&sharing->paths[sharing->flows[rising[i]].first]);
        for (int i = start; i < end; i++) {
            const weft_shared_flow *flow = &sharing->flows[rising[i]];
            for (int hop = 0; hop < flow->hops; hop++)
                __builtin_prefetch(&sharing->links[sharing->paths[flow->first + hop]]);
        }
        for (int i = start; i < end; i++)
            freeze(sharing, rising[i], level);
    }
}

// What a link could give each of its rising flows.
static double share_of(const weft_shared_link *link) {
    return (link->capacity - link->load) / link->rising;
}

// Empties every link, and puts it on the ladder.
static void drain_links(weft_sharing *sharing) {
    weft_ladder *ladder = &sharing->waiting;
    double lowest = INFINITY, highest = 0;
    for (int number = 0; number < sharing->batch->links; number++) {
        weft_shared_link *link = &sharing->links[number];
        link->load = 0;
        link->rising = link->live;
        sharing->levels[number] = INFINITY;
        if (link->live) {
            lowest = WEFT_MIN(lowest, share_of(link));
            highest = WEFT_MAX(highest, link->capacity);
        }
    }
    weft_ladder_span(ladder, lowest, highest);
    for (int number = 0; number < sharing->batch->links; number++) {
        if (!sharing->links[number].live)
            continue;
        weft_ints *rung =
            &ladder->rungs[weft_ladder_rung(ladder, share_of(&sharing->links[number]))];
        WEFT_PUSH(*rung, number);
    }
}

// Sets every flow rising, and puts it on the ladder.
static void release_flows(weft_sharing *sharing) {
    weft_ladder *ladder = &sharing->waiting;
    weft_ints *present = &sharing->present;
    size_t kept = 0;
    for (size_t i = 0; i < present->count; i++) {
        int number = present->items[i];
        if (sharing->states[number] == ABSENT)
            continue;
        present->items[kept++] = number;
        sharing->states[number] = RISING;
        weft_ints *rung = &ladder->rungs[weft_ladder_rung(ladder, sharing->flows[number].limit)];
        WEFT_PUSH(*rung, sharing->batch->links + number);
    }
    present->count = kept;
}

// Moves a link whose share has outgrown the rung to a later one, and says whether it did.
static bool climb(weft_sharing *sharing, int number, double share, int rung) {
    int higher = weft_ladder_rung(&sharing->waiting, share);
    if (higher > rung)
        WEFT_PUSH(sharing->waiting.rungs[higher], number);
    return higher > rung;
}

// Takes what still rises from a rung into the heaps.
static void open_rung(weft_sharing *sharing, int rung) {
    weft_ints *items = &sharing->waiting.rungs[rung];
    for (size_t i = 0; i < items->count; i++) {
        int later = items->items[WEFT_MIN(i + FETCHED_TOGETHER, items->count - 1)];
        if (later < sharing->batch->links)
            __builtin_prefetch(&sharing->links[later]);
        int number = items->items[i], flow = number - sharing->batch->links;
        if (flow >= 0) {
            if (sharing->states[flow] == RISING)
                weft_heap_set(&sharing->limited, flow, sharing->flows[flow].limit);
        } else if (sharing->links[number].rising) {
            double share = share_of(&sharing->links[number]);
            if (!climb(sharing, number, share, rung))
                weft_heap_set(&sharing->unsettled, number, share);
        }
    }
    items->count = 0;
}

// A link's share only grows as flows are frozen elsewhere, so its key may lag and is brought up to
// date when it comes to the top.
static void fill_rung(weft_sharing *sharing, int rung) {
    weft_heap *links = &sharing->unsettled, *limited = &sharing->limited;
    while (links->count || limited->count) {
        double key = links->count ? links->entries[0].key : INFINITY;
        if (limited->count && limited->entries[0].key < key) {
            int flow = weft_heap_pop(limited);
            if (sharing->states[flow] == RISING)
                freeze(sharing, flow, sharing->flows[flow].limit);
            continue;
        }
        int number = weft_heap_pop(links);
        if (!sharing->links[number].rising)
            continue;
        double share = share_of(&sharing->links[number]);
        if (share <= key)
            saturate(sharing, number, share);
        else if (!climb(sharing, number, share, rung))
            weft_heap_set(links, number, share);
    }
}

// Progressive filling: all rates rise together, and each stops at its limit or at a full link.
void weft_sharing_fill(weft_sharing *sharing) {
    weft_heap_clear(&sharing->unsettled);
    drain_links(sharing);
    release_flows(sharing);
    for (int rung = 0; rung < sharing->waiting.count; rung++) {
        open_rung(sharing, rung);
        fill_rung(sharing, rung);
    }
    sharing->newcomers.count = 0;
}

// Moves a flow's load on its links, but for `except`, and queues those that it unsettles.
static void change_rate(weft_sharing *sharing, int number, double rate, int except) {
    const weft_shared_flow *flow = &sharing->flows[number];
    double growth = rate - flow->rate;
    for (int hop = 0; hop < flow->hops; hop++) {
        int other = sharing->paths[flow->first + hop];
        weft_shared_link *link = &sharing->links[other];
        double level = sharing->levels[other], excess = (link->load += growth) - link->capacity;
        if (other == except || sharing->unsettled.place[other])
            continue;
        if ((level < INFINITY ? fabs(excess) : excess) > SLACK * link->capacity)
            weft_heap_set(&sharing->unsettled, other, level < INFINITY ? level : rate);
    }
    record_rate(sharing, number, rate);
}

static double lowest_level(const weft_sharing *sharing, const weft_shared_flow *flow) {
    const int *path = sharing->paths + flow->first;
    double lowest = flow->limit;
    for (int hop = 0; hop < flow->hops; hop++)
        lowest = WEFT_MIN(lowest, sharing->levels[path[hop]]);
    return lowest;
}

// The level at which flows that could otherwise have `offers` just fill the capacity, which their
// sum exceeds. Each pass grants the offers below an even share, and so raises that share.
static double find_level(const double *offers, int count, double capacity, double *spare) {
    for (;; offers = spare) {
        double level = capacity / count;
        int kept = 0;
        for (int i = 0; i < count; i++) {
            double offer = offers[i];
            spare[kept] = offer;
            kept += offer >= level;
            capacity -= (offer < level) * offer;
        }
        if (kept == count || !kept)
            return level;
        count = kept;
    }
}

// Gives a link the level that suits the levels of all the others.
static void solve_link(weft_sharing *sharing, int number) {
    weft_shared_link *link = &sharing->links[number];
    const int *members = live_members(sharing, link);
    double *offers = sharing->offers, wanted = 0, level = sharing->levels[number] = INFINITY;
    for (int i = 0; i < link->count; i++)
        wanted += offers[i] = lowest_level(sharing, &sharing->flows[members[i]]);
    if (wanted > link->capacity * (1 + SLACK))
        level = find_level(offers, link->count, link->capacity, sharing->spare);
    sharing->levels[number] = level;
    for (int i = 0; i < link->count; i++) {
        double rate = WEFT_MIN(offers[i], level);
        if (rate != sharing->flows[members[i]].rate)
            change_rate(sharing, members[i], rate, number);
    }
    link->load = level < INFINITY ? link->capacity : wanted;
}

void weft_sharing_update(weft_sharing *sharing) {
    // Filling costs about this much. Spreading gives up once it has spent a few times as much,
    // which also guarantees that it ends.
    long whole = sharing->active_hops + sharing->batch->links, spent = 0;
    while (sharing->changed.count)
        sharing->flows[sharing->changed.items[--sharing->changed.count]].changed = false;
    if ((long)sharing->newcomers.count * 64 > whole) {
        weft_sharing_fill(sharing);
        return;
    }
    while (sharing->newcomers.count) {
        int number = sharing->newcomers.items[--sharing->newcomers.count];
        const weft_shared_flow *flow = &sharing->flows[number];
        change_rate(sharing, number,
                    sharing->states[number] == ABSENT ? 0 : lowest_level(sharing, flow), -1);
    }
    while (sharing->unsettled.count && spent <= 2 * whole) {
        int link = weft_heap_pop(&sharing->unsettled);
        spent += sharing->links[link].count + 1;
        solve_link(sharing, link);
    }
    if (sharing->unsettled.count)
        weft_sharing_fill(sharing);
}
