#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "base/word.h"
#include "fabric/distance.h"
#include "fabric/fabric.h"
#include "plan/allocate.h"
#include "plan/allocate/paths.h"
#include "plan/allocate/state.h"

const weft_allocation_policy weft_allocation_policies[] = {
    {"first-fit", .choose = weft_choose_first_fit},
    {"slurm-tree", .choose = weft_choose_slurm_tree},
    {"contiguous", .choose = weft_choose_contiguous},
    {"random-connected", .choose = weft_choose_random_connected},
    {"min-diameter", .choose = weft_choose_compact, .by_diameter = true},
    {"min-aspl", .choose = weft_choose_compact},
    {"min-diameter-connected", .choose = weft_choose_compact, .by_diameter = true, .closed = true},
    {"min-aspl-connected", .choose = weft_choose_compact, .closed = true},
    {"group", .choose = weft_choose_group},
    {"few-per-switch", .choose = weft_choose_few_per_switch},
    {"isolate", .choose = weft_choose_isolate},
    {"default", .choose = weft_choose_balanced},
    {0},
};

const char *const weft_job_classes[2] = {
    [WEFT_INSENSITIVE] = "insensitive", [WEFT_SENSITIVE] = "sensitive"};

int weft_class_find(const char *name, weft_class *class) {
    *class = strcasecmp(name, weft_job_classes[WEFT_SENSITIVE]) ? WEFT_INSENSITIVE : WEFT_SENSITIVE;
    if (strcasecmp(name, weft_job_classes[*class]))
        return weft_fail(WEFT_ERR_INPUT, "'%.60s' is not a class: sensitive or insensitive", name);
    return WEFT_OK;
}

int weft_allocation_policy_find(const char *name, const weft_allocation_policy **policy) {
    const char *names[WEFT_COUNT(weft_allocation_policies) - 1];
    for (size_t i = 0; i < WEFT_COUNT(names); i++)
        names[i] = weft_allocation_policies[i].name;
    int found = weft_word_find(name, "policy", names, WEFT_COUNT(names));
    if (found < 0)
        return WEFT_ERR_INPUT;
    *policy = &weft_allocation_policies[found];
    return WEFT_OK;
}

static int find_parent(const weft_fabric *fabric, int node) {
    weft_each_link (link, fabric, node) {
        int next = fabric->to[link];
        if (weft_is_switch(fabric, next) && fabric->level[next] > fabric->level[node])
            return next - fabric->adapters;
    }
    return -1;
}

static int part_of(const weft_allocator *allocator, int at) {
    return allocator->fabric->component[allocator->fabric->adapters + at];
}

static void set_busy(weft_allocator *allocator, int host, bool busy) {
    int change = allocator->busy[host] - busy, leaf = allocator->home[host];
    allocator->busy[host] = busy;
    allocator->idle += change;
    allocator->switches[leaf].idle += change;
    allocator->part_idle[part_of(allocator, leaf)] += change;
}

weft_allocator *weft_allocator_make(const weft_fabric *fabric) {
    weft_allocator *allocator = WEFT_NEW(weft_allocator, 1);
    *allocator = (weft_allocator){
        .fabric = fabric,
        .idle = fabric->hosts,
        .busy = WEFT_NEW(bool, fabric->hosts),
        .home = WEFT_NEW(int, fabric->hosts),
        .switches = WEFT_NEW(weft_switch_use, fabric->switches),
        .room = WEFT_NEW(int, fabric->switches),
        .part_idle = WEFT_NEW(int, fabric->components),
        .wave = weft_wave_make(fabric),
        .marks = WEFT_NEW(uint64_t, fabric->switches),
        .queue = WEFT_NEW(int, fabric->switches + 1),
        .slots = WEFT_NEW(int, fabric->switches),
    };
    for (int host = 0; host < fabric->hosts; host++)
        allocator->home[host] = weft_adapter_switch(fabric, host);
    allocator->under = weft_buckets_make(allocator->home, fabric->hosts, fabric->switches);
    for (int at = 0; at < fabric->switches; at++) {
        int hosts = allocator->under.first[at + 1] - allocator->under.first[at];
        allocator->switches[at] =
            (weft_switch_use){.hosts = hosts,
                              .idle = hosts,
                              .parent = find_parent(fabric, fabric->adapters + at),
                              .number = (int)allocator->leaves.count};
        allocator->part_idle[part_of(allocator, at)] += hosts;
        if (hosts)
            WEFT_PUSH(allocator->leaves, at);
    }
    return allocator;
}

static void free_spanning(weft_spanning_job *job) {
    free(job->hosts);
    free(job->loads.items);
    free(job->links.items);
}

void weft_allocator_free(weft_allocator *allocator) {
    for (size_t i = 0; i < allocator->spanning.count; i++)
        free_spanning(&allocator->spanning.items[i]);
    free(allocator->spanning.items);
    free(allocator->usual_slowdowns);
    weft_paths_free(allocator->paths);
    weft_buckets_free(&allocator->under);
    weft_wave_free(&allocator->wave);
    free(allocator->busy);
    free(allocator->home);
    free(allocator->leaves.items);
    free(allocator->switches);
    free(allocator->room);
    free(allocator->part_idle);
    free(allocator->distances);
    free(allocator->marks);
    free(allocator->queue);
    free(allocator->slots);
    free(allocator);
}

weft_paths *weft_allocator_paths(weft_allocator *allocator) {
    if (!allocator->paths)
        allocator->paths = weft_paths_make(allocator->fabric);
    return allocator->paths;
}

int weft_allocator_idle(const weft_allocator *allocator) {
    return allocator->idle;
}

bool weft_allocator_is_idle(const weft_allocator *allocator, int host) {
    return !allocator->busy[host];
}

static void count_job(weft_allocator *allocator, const int *hosts, int count, weft_class class,
                      int change) {
    allocator->visit++;
    for (int i = 0; i < count; i++) {
        int leaf = allocator->home[hosts[i]];
        set_busy(allocator, hosts[i], change > 0);
        if (weft_first_visit(allocator, leaf)) {
            allocator->switches[leaf].jobs[WEFT_ALL_JOBS] += change;
            allocator->switches[leaf].jobs[WEFT_SENSITIVE_JOBS] +=
                class == WEFT_SENSITIVE ? change : 0;
        }
    }
}

static bool may_span(const weft_allocator *allocator, const int *hosts, int count) {
    for (int i = 1; i < count; i++) {
        if (allocator->home[hosts[i]] != allocator->home[hosts[0]])
            return true;
    }
    return count > 1 && allocator->fabric->adapters > allocator->fabric->hosts;
}

void weft_allocator_take(weft_allocator *allocator, const int *hosts, int count, weft_class class) {
    count_job(allocator, hosts, count, class, 1);
    if (!may_span(allocator, hosts, count))
        return;
    weft_spanning_job job = {hosts[0], count, WEFT_NEW(int, count), .class = class};
    memcpy(job.hosts, hosts, count * sizeof *hosts);
    WEFT_PUSH(allocator->spanning, job);
}

void weft_allocator_release(weft_allocator *allocator, const int *hosts, int count,
                            weft_class class) {
    count_job(allocator, hosts, count, class, -1);
    if (!may_span(allocator, hosts, count))
        return;
    for (size_t i = 0; i < allocator->spanning.count; i++) {
        weft_spanning_job *job = &allocator->spanning.items[i];
        bool alike = job->first_host == hosts[0] && job->count == count && job->class == class;
        if (alike && !memcmp(job->hosts, hosts, count * sizeof *hosts)) {
            free_spanning(job);
            *job = allocator->spanning.items[--allocator->spanning.count];
            return;
        }
    }
}

void weft_allocator_keep_to(weft_allocator *allocator, const int *hosts, int count, bool left_out) {
    WEFT_SCOPED bool *kept = WEFT_NEW(bool, allocator->fabric->hosts);
    for (int i = 0; i < count; i++)
        kept[hosts[i]] = true;
    for (int host = 0; host < allocator->fabric->hosts; host++) {
        set_busy(allocator, host, allocator->busy[host] || !kept[host]);
        allocator->switches[allocator->home[host]].left_out += left_out && !kept[host];
    }
}

bool weft_choose_by(weft_allocator *allocator, weft_host_chooser *choose) {
    allocator->lacking = allocator->request.count;
    if (!choose(allocator))
        return false;
    qsort(allocator->chosen, allocator->request.count, sizeof(int), weft_compare_ints);
    return true;
}

bool weft_allocate(weft_allocator *allocator, const weft_allocation_policy *policy,
                   weft_host_request request, int *hosts) {
    allocator->policy = policy;
    allocator->chosen = hosts;
    for (int part = 0; part < allocator->fabric->components; part++) {
        if (allocator->part_idle[part] < request.count)
            continue;
        for (size_t i = 0; i < allocator->leaves.count; i++) {
            int leaf = allocator->leaves.items[i];
            allocator->room[leaf] =
                part_of(allocator, leaf) == part ? allocator->switches[leaf].idle : 0;
        }
        allocator->request = request;
        if (weft_choose_by(allocator, policy->choose))
            return true;
    }
    return false;
}

void weft_pick_hosts(weft_allocator *allocator, int leaf, int most) {
    int rest = allocator->lacking - WEFT_MIN(most, allocator->room[leaf]);
    for (int i = allocator->under.first[leaf]; allocator->lacking > rest; i++) {
        if (!allocator->busy[allocator->under.items[i]])
            allocator->chosen[--allocator->lacking] = allocator->under.items[i];
    }
}

bool weft_choose_one_leaf(weft_allocator *allocator) {
    int best = -1, count = allocator->lacking;
    for (size_t i = 0; i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i], room = allocator->room[leaf];
        if (room >= count && (best < 0 || room < allocator->room[best]))
            best = leaf;
    }
    if (best >= 0)
        weft_pick_hosts(allocator, best, count);
    return best >= 0;
}

int weft_tree_distance(const weft_allocator *allocator, int one, int other) {
    int steps = 0;
    for (; one != other && one >= 0 && other >= 0; steps++) {
        one = allocator->switches[one].parent;
        other = allocator->switches[other].parent;
    }
    return steps;
}
