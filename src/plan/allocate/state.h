// What the allocation policies share. A leaf is a switch with hosts, each counted where its first
// adapter is. Switches are counted from 0. A policy sees the hosts that it may use as `room`, which
// it may lower, and all of those lie in one connected part of the network.
#pragma once

#include "base/array.h"
#include "base/order.h"
#include "fabric/distance.h"
#include "plan/allocate.h"
#include "plan/allocate/paths.h"

enum { WEFT_NO_WAY = UINT16_MAX };
enum { WEFT_ALL_JOBS, WEFT_SENSITIVE_JOBS };

typedef struct {
    int hosts, idle, left_out;
    int jobs[2]; // with hosts here: all, and the sensitive ones
    int parent;  // the first switch above it, or -1
    int number;  // in `leaves`
} weft_switch_use;

// What a running job is expected to put on a link.
typedef struct {
    int link;
    float load;     // the link's time for an exchange, over that of an adapter
    float exposure; // what the job's slowdown gains for each share of time that others take of it
} weft_expected_load;

// A running job that may use links between switches. What it uses is found when a policy first
// asks.
typedef struct {
    int first_host, count, *hosts;
    weft_class class;
    bool has_loads, has_links;
    WEFT_ARRAY(weft_expected_load) loads;
    weft_ints links; // all that its messages may cross
} weft_spanning_job;

struct weft_allocator {
    const weft_fabric *fabric;
    int idle;
    bool *busy;         // by host
    int *home;          // by host: its leaf
    weft_buckets under; // by switch: its hosts
    weft_ints leaves;
    weft_switch_use *switches;
    int *room;      // by switch
    int *part_idle; // by connected part
    weft_wave wave;
    uint16_t *distances; // between all leaves, once needed, unless there are too many
    uint64_t *marks;     // by switch: the latest `visit` that came to it
    uint64_t visit;
    int *queue; // room for every switch, and one more
    int *slots; // by switch: zeros between uses
    WEFT_ARRAY(weft_spanning_job) spanning;
    weft_paths *paths; // once needed
    // By count of hosts, once needed: the slowdown of a compact sensitive job alone, or 0.
    double *usual_slowdowns;

    // The choice under way, whose hosts are written from the last to the first.
    const weft_allocation_policy *policy;
    weft_host_request request;
    int *chosen, lacking;
};

// Marks a switch, and says whether this visit has come to it for the first time.
static inline bool weft_first_visit(weft_allocator *allocator, int at) {
    bool first = allocator->marks[at] != allocator->visit;
    allocator->marks[at] = allocator->visit;
    return first;
}

// Which switches with hosts a search may pass through. Any search passes those without.
typedef enum { WEFT_NO_LEAF, WEFT_LEAVES_WITH_ROOM, WEFT_ANY_LEAF } weft_passage;

// Marks a switch's neighbours. Those that this visit had not come to, and may pass, go into the
// queue from `end`. Returns its new end.
static inline int weft_visit_peers(weft_allocator *allocator, int at, weft_passage way, int end) {
    const int *peers = allocator->wave.peers.items, *first = allocator->wave.peers.first;
    uint64_t *marks = allocator->marks, visit = allocator->visit;
    int *queue = allocator->queue;
    for (int i = first[at], last = first[at + 1]; i < last; i++) {
        int next = queue[end] = peers[i]; // no branches, which could not be predicted
        bool passable = way == WEFT_ANY_LEAF ||
                        (allocator->switches[next].hosts == 0) |
                            (way == WEFT_LEAVES_WITH_ROOM && allocator->room[next] != 0);
        end += (marks[next] != visit) & passable;
        marks[next] = visit;
    }
    return end;
}

static inline bool weft_may_choose(const weft_allocator *allocator, int host) {
    return !allocator->busy[host] && allocator->room[allocator->home[host]];
}

weft_paths *weft_allocator_paths(weft_allocator *allocator);

// Chooses a leaf's first free hosts: as many as it has room for, but at most `most`.
void weft_pick_hosts(weft_allocator *allocator, int leaf, int most);

// Chooses the leaf with the least room that holds the whole job, if there is one.
bool weft_choose_one_leaf(weft_allocator *allocator);

// The steps from two switches up through their parents until they meet, or can go no higher.
int weft_tree_distance(const weft_allocator *allocator, int one, int other);

// Writes the count by count distances between leaves. If `closed`, paths avoid all other leaves.
void weft_leaf_distances(weft_allocator *allocator, const int *leaves, int count, bool closed,
                         uint16_t *matrix);

// Finds the leaf that has the job's number of hosts nearest to it, and lists the leaves with room
// round it, nearest first: enough for the job about twice over. Lists none if no leaf will do.
weft_ints weft_best_neighbourhood(weft_allocator *allocator);

typedef bool weft_host_chooser(weft_allocator *allocator);
weft_host_chooser weft_choose_first_fit, weft_choose_slurm_tree, weft_choose_random_connected,
    weft_choose_contiguous, weft_choose_compact, weft_choose_group, weft_choose_few_per_switch,
    weft_choose_isolate, weft_choose_balanced;

// Makes a choice afresh by another policy's rule, and sorts its hosts.
bool weft_choose_by(weft_allocator *allocator, weft_host_chooser *choose);
