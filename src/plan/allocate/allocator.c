#include "base/word.h"
#include "plan/allocate/state.h"

const weft_allocation_policy weft_allocation_policies[] = {
    {"first-fit", weft_choose_first_fit},
    {"slurm-tree", weft_choose_slurm_tree},
    {"contiguous", weft_choose_contiguous},
    {"random-connected", weft_choose_random_connected},
    {"min-diameter", weft_choose_min_diameter},
    {"min-aspl", weft_choose_min_aspl},
    {"min-diameter-connected", weft_choose_min_diameter_connected},
    {"min-aspl-connected", weft_choose_min_aspl_connected},
    {"group", weft_choose_group},
    {"few-per-switch", weft_choose_few_per_switch},
    {"isolate", weft_choose_isolate},
    {0},
};

const char *const weft_class_names[2] = {
    [WEFT_INSENSITIVE] = "insensitive", [WEFT_SENSITIVE] = "sensitive"};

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
        allocator->part_idle[fabric->component[fabric->adapters + at]] += hosts;
        if (hosts)
            WEFT_PUSH(allocator->leaves, at);
    }
    return allocator;
}

void weft_allocator_free(weft_allocator *allocator) {
    if (!allocator)
        return;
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

int weft_allocator_idle(const weft_allocator *allocator) {
    return allocator->idle;
}

bool weft_allocator_is_idle(const weft_allocator *allocator, int host) {
    return !allocator->busy[host];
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

static void count_job(weft_allocator *allocator, const int *hosts, int count, weft_class class,
                      int change) {
    allocator->visit++;
    for (int i = 0; i < count; i++) {
        int leaf = allocator->home[hosts[i]];
        set_busy(allocator, hosts[i], change > 0);
        if (weft_first_visit(allocator, leaf)) {
            allocator->switches[leaf].jobs += change;
            allocator->switches[leaf].sensitive += class == WEFT_SENSITIVE ? change : 0;
        }
    }
}

void weft_allocator_take(weft_allocator *allocator, const int *hosts, int count, weft_class class) {
    count_job(allocator, hosts, count, class, 1);
}

void weft_allocator_release(weft_allocator *allocator, const int *hosts, int count,
                            weft_class class) {
    count_job(allocator, hosts, count, class, -1);
}

void weft_allocator_withhold(weft_allocator *allocator, int host) {
    set_busy(allocator, host, true);
}

void weft_allocator_leave_out(weft_allocator *allocator, int host) {
    weft_allocator_withhold(allocator, host);
    allocator->switches[allocator->home[host]].left_out++;
}

bool weft_allocate(weft_allocator *allocator, const weft_allocation_policy *policy,
                   weft_host_request request, int *hosts) {
    for (int part = 0; part < allocator->fabric->components; part++) {
        if (allocator->part_idle[part] < request.count)
            continue;
        for (size_t i = 0; i < allocator->leaves.count; i++) {
            int leaf = allocator->leaves.items[i];
            allocator->room[leaf] =
                part_of(allocator, leaf) == part ? allocator->switches[leaf].idle : 0;
        }
        if (policy->choose(allocator, request, hosts)) {
            qsort(hosts, request.count, sizeof *hosts, weft_compare_ints);
            return true;
        }
    }
    return false;
}

int weft_hosts_from(const weft_allocator *allocator, int leaf, int most, int *hosts) {
    int count = WEFT_MIN(most, allocator->room[leaf]);
    const int *host = allocator->under.items + allocator->under.first[leaf];
    for (int found = 0; found < count; host++) {
        if (!allocator->busy[*host])
            hosts[found++] = *host;
    }
    return count;
}

bool weft_choose_one_leaf(weft_allocator *allocator, int count, int *hosts) {
    int best = -1;
    for (size_t i = 0; i < allocator->leaves.count; i++) {
        int leaf = allocator->leaves.items[i], room = allocator->room[leaf];
        if (room >= count && (best < 0 || room < allocator->room[best]))
            best = leaf;
    }
    return best >= 0 && weft_hosts_from(allocator, best, count, hosts);
}

int weft_tree_distance(const weft_allocator *allocator, int one, int other) {
    int steps = 0;
    for (; one != other && one >= 0 && other >= 0; steps++) {
        one = allocator->switches[one].parent;
        other = allocator->switches[other].parent;
    }
    return steps;
}
