// Isolation by links: no link that a sensitive job's messages may cross is one that another job's
// may. Routes are the network's own, so a set of hosts is safe exactly if each pair in it is. Of
// the safe sets that it finds, the policy takes that which claims the fewest links.
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "fabric/fabric.h"
#include "plan/allocate.h"
#include "plan/allocate/paths.h"
#include "plan/allocate/state.h"

enum { UNUSED, SHARED, BARRED }; // a link, for the job in hand
enum { SEARCH_WORK = 100000 };   // in links that are followed

static const double claim_of_shared = 0.25; // against 1 for a link that no job uses yet

typedef struct {
    weft_allocator *allocator;
    weft_paths *paths;
    int count;
    char *uses;   // by link
    bool *listed; // by link: false between uses
    int *best;
    double fewest; // links that `best` claims
    long work;
} search;

// Whether hosts[index] has the same routes as the host before it, from their switch onwards.
static bool sends_like_previous(const search *state, const int *hosts, int index) {
    const weft_allocator *allocator = state->allocator;
    const weft_fabric *fabric = allocator->fabric;
    if (!index || fabric->adapters > fabric->hosts)
        return false;
    int host = hosts[index], previous = hosts[index - 1];
    return allocator->home[host] == allocator->home[previous] &&
           weft_node_degree(fabric, host) == 1 && weft_node_degree(fabric, previous) == 1;
}

static void list_links(search *state, const int *hosts, int count, weft_ints *links) {
    WEFT_SCOPED weft_ints senders = {0};
    for (int i = 0; i < count; i++) {
        if (!sends_like_previous(state, hosts, i))
            WEFT_PUSH(senders, hosts[i]);
    }
    for (int to = 0; to < count; to++) {
        for (size_t from = 0; from < senders.count; from++) {
            weft_path path = weft_possible_paths(state->paths, senders.items[from], hosts[to]);
            for (int i = 0; i < path.count; i++) {
                if (!state->listed[path.links[i]])
                    WEFT_PUSH(*links, path.links[i]);
                state->listed[path.links[i]] = true;
            }
            state->work += path.count + 1;
        }
    }
    for (size_t i = 0; i < links->count; i++)
        state->listed[links->items[i]] = false;
}

// Says whether any link is barred.
static bool mark_uses(search *state) {
    bool barred = false;
    weft_allocator *allocator = state->allocator;
    for (size_t i = 0; i < allocator->spanning.count; i++) {
        weft_spanning_job *job = &allocator->spanning.items[i];
        if (!job->has_links)
            list_links(state, job->hosts, job->count, &job->links);
        job->has_links = true;
        bool rival = job->class == WEFT_SENSITIVE || allocator->request.class == WEFT_SENSITIVE;
        for (size_t j = 0; j < job->links.count; j++) {
            char *use = &state->uses[job->links.items[j]];
            if (*use != BARRED)
                *use = rival ? BARRED : SHARED;
        }
        barred |= rival;
    }
    state->work = 0;
    return barred;
}

static bool is_barred(search *state, int from, int to) {
    weft_path path = weft_possible_paths(state->paths, from, to);
    state->work += path.count + 1;
    for (int i = 0; i < path.count; i++) {
        if (state->uses[path.links[i]] == BARRED)
            return true;
    }
    return false;
}

static bool may_join(search *state, int host, const int *hosts, int count) {
    for (int i = 0; i < count; i++) {
        if (is_barred(state, host, hosts[i]) || is_barred(state, hosts[i], host))
            return false;
    }
    return true;
}

// The hosts must be safe.
static void keep_if_best(search *state, const int *hosts) {
    WEFT_SCOPED weft_ints links = {0};
    list_links(state, hosts, state->count, &links);
    double claimed = 0;
    for (size_t i = 0; i < links.count; i++)
        claimed += state->uses[links.items[i]] == UNUSED ? 1 : claim_of_shared;
    if (claimed < state->fewest) {
        state->fewest = claimed;
        memcpy(state->best, hosts, state->count * sizeof *hosts);
    }
}

static void try_chosen(search *state) {
    const int *hosts = state->allocator->chosen;
    for (int i = 1; i < state->count; i++) {
        if (!may_join(state, hosts[i], hosts, i))
            return;
    }
    keep_if_best(state, hosts);
}

static void try_policy(search *state, weft_host_chooser *choose) {
    if (weft_choose_by(state->allocator, choose))
        try_chosen(state);
}

// A host that is safe beside none on another leaf would keep the set from growing.
static bool can_reach_out(search *state, int host) {
    const weft_allocator *allocator = state->allocator;
    for (int other = 0; other < allocator->fabric->hosts; other++) {
        bool elsewhere = allocator->home[other] != allocator->home[host];
        if (elsewhere && weft_may_choose(allocator, other) && may_join(state, host, &other, 1))
            return true;
    }
    return false;
}

// Takes every host that is safe beside those taken, from the leaves nearest to one.
static void grow(search *state, int centre) {
    weft_allocator *allocator = state->allocator;
    const weft_buckets *under = &allocator->under;
    int *hosts = allocator->chosen, count = 0;
    allocator->visit++;
    weft_first_visit(allocator, allocator->queue[0] = centre);
    for (int next = 0, end = 1; next < end && count < state->count; next++) {
        int at = allocator->queue[next];
        state->work++;
        for (int i = under->first[at]; i < under->first[at + 1] && count < state->count; i++) {
            int host = under->items[i];
            if (!weft_may_choose(allocator, host) || !may_join(state, host, hosts, count))
                continue;
            if (at != centre || allocator->room[centre] >= state->count ||
                can_reach_out(state, host))
                hosts[count++] = host;
        }
        if (!count)
            return;
        end = weft_visit_peers(allocator, at, WEFT_ANY_LEAF, end);
    }
    if (count == state->count)
        keep_if_best(state, hosts);
}

static int count_links(const search *state, int leaf, int use) {
    const weft_fabric *fabric = state->allocator->fabric;
    int count = 0;
    weft_each_link (link, fabric, fabric->adapters + leaf) {
        if (weft_is_switch(fabric, fabric->to[link]))
            count += (state->uses[link] == use) + (state->uses[link ^ 1] == use);
    }
    return count;
}

// Tries a compact set of the leaves that have no barred link.
static void try_quiet_leaves(search *state) {
    weft_allocator *allocator = state->allocator;
    int *all_room = allocator->room, total = 0;
    WEFT_SCOPED int *room = WEFT_NEW(int, allocator->fabric->switches);
    for (size_t i = 0; i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i];
        room[leaf] = count_links(state, leaf, BARRED) ? 0 : all_room[leaf];
        total += room[leaf];
    }
    allocator->room = room;
    if (total >= state->count)
        try_policy(state, weft_choose_compact);
    allocator->room = all_room;
}

// Prefers the leaf with the fewest unused links, whose hosts larger jobs could hardly use; and then
// the tightest.
static void try_one_leaf(search *state) {
    weft_allocator *allocator = state->allocator;
    const int *room = allocator->room;
    int best = -1, fewest = INT_MAX;
    for (size_t i = 0; i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i];
        if (room[leaf] < state->count)
            continue;
        int unused = count_links(state, leaf, UNUSED);
        if (best < 0 || unused < fewest || (unused == fewest && room[leaf] < room[best])) {
            fewest = unused;
            best = leaf;
        }
    }
    if (best < 0)
        return;
    weft_pick_hosts(allocator, best, state->count);
    try_chosen(state);
}

static bool has_found(const search *state) {
    return state->fewest < INFINITY;
}

static bool should_go_on(const search *state) {
    return state->fewest > 0 && (state->work < SEARCH_WORK || !has_found(state));
}

// A growth that fails is often cheap, but there may be very many leaves to grow from.
static void grow_from_leaves(search *state) {
    const weft_allocator *allocator = state->allocator;
    long budget = state->work + SEARCH_WORK;
    for (size_t i = 0; i < allocator->leaves.count && should_go_on(state); i++) {
        int leaf = allocator->leaves.items[i];
        if (allocator->room[leaf] && state->work < budget)
            grow(state, leaf);
    }
}

bool weft_choose_isolate(weft_allocator *allocator) {
    int count = allocator->request.count;
    WEFT_SCOPED char *uses = WEFT_NEW(char, allocator->fabric->links);
    WEFT_SCOPED bool *listed = WEFT_NEW(bool, allocator->fabric->links);
    WEFT_SCOPED int *best = WEFT_NEW(int, count);
    search state = {allocator, weft_allocator_paths(allocator), count, uses, listed, best, INFINITY,
                    0};
    bool barred = mark_uses(&state);
    if (!barred &&
        (long)count * count > SEARCH_WORK / 2) // any set is safe, and too large to compare
        return weft_choose_compact(allocator);
    try_one_leaf(&state);
    if (should_go_on(&state))
        try_quiet_leaves(&state);
    if (should_go_on(&state))
        try_policy(&state, weft_choose_contiguous);
    grow_from_leaves(&state);
    memcpy(allocator->chosen, best, count * sizeof *best);
    return has_found(&state);
}
