#include "plan/replay/replay.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "base/order.h"
#include "base/random.h"
#include "fabric/route.h"
#include "plan/allocate.h"
#include "plan/replay/queue.h"
#include "plan/replay/shared_hosts.h"
#include "plan/replay/trace.h"

// A running job is kept under the first of its hosts, which is its slot. Jobs that share hosts have
// slots after those. Each host that they share is held, in its own slot, by a stand-in: an
// insensitive job of one host, which is due when the last of them is.
typedef struct {
    int job, count, *hosts;
    weft_class class;
    weft_job_footprint footprint;
    double slowdown;
    double due; // when its estimate runs out
    weft_list by_due, talking;
} running;

typedef struct {
    weft_replay *replay;
    const weft_job *jobs;
    double now;
    int head, arrived; // the first job that has not started, and the first not yet submitted
    weft_allocator *allocator;
    double *busy; // by link: the sum, over the jobs, of the share of time that each keeps it busy
    double *scratch; // by link
    weft_router *router;
    weft_job_queue queue;
    weft_heap candidates; // groups of the queue, by their first job that could be backfilled
    weft_heap ends;       // slots, by when their jobs will end at their present speeds
    running *slots;
    int fresh_slot;       // the first that no job has had
    weft_ints free_slots; // those before it, for jobs that share hosts
    weft_shared_hosts shared;
    weft_list by_due;  // the running jobs that have whole hosts, and the stand-ins
    weft_list talking; // those that use links between switches
    bool loads_changed;
    int promised_job; // the latest head of the queue that the policy refused, or -1
    double promised;  // when the policy will accept it
    int *chosen;
} machine;

static running *job_due(weft_list *node) {
    return WEFT_CONTAINER(node, running, by_due);
}

static double patience_of(const machine *state, int job) {
    if (!state->ends.count)
        return 0;
    double wait = job_due(state->by_due.next)->due - state->now;
    return state->jobs[job].estimate / fmax(wait, 1);
}

// Round the hosts that are left out there may never be a shape that the policy accepts. Such a job
// waits until it is alone, and then gets the first hosts.
static bool policy_accepts(machine *state, int job) {
    const weft_allocation_policy *first_fit = &weft_allocation_policies[0];
    const weft_job_mix *mix = &state->replay->mix;
    weft_host_request request = {.count = state->jobs[job].hosts,
                                 .class = weft_job_behaviour(mix, &state->jobs[job]).class,
                                 .seed = weft_mix(weft_mix(mix->seed) + job),
                                 .patience = patience_of(state, job)};
    if (request.count > weft_allocator_idle(state->allocator))
        return false;
    if (weft_allocate(state->allocator, state->replay->policy, request, state->chosen))
        return true;
    return !state->ends.count && weft_allocate(state->allocator, first_fit, request, state->chosen);
}

// A job that shares hosts goes where there is room already, and the policy chooses the rest.
static bool choose_shared_hosts(machine *state, const weft_job *job) {
    int found = weft_shared_hosts_find(&state->shared, job->cores, job->hosts, state->chosen);
    weft_host_request request = {.count = job->hosts - found, .class = WEFT_INSENSITIVE};
    if (request.count > weft_allocator_idle(state->allocator))
        return false;
    int *rest = state->chosen + found;
    if (request.count && !weft_allocate(state->allocator, state->replay->policy, request, rest) &&
        (state->ends.count ||
         !weft_allocate(state->allocator, &weft_allocation_policies[0], request, rest)))
        return false;
    qsort(state->chosen, job->hosts, sizeof(int), weft_compare_ints);
    return true;
}

// A request that the policy has refused is not put to it again until some job has ended.
static bool choose_hosts(machine *state, int job) {
    if (state->jobs[job].cores)
        return choose_shared_hosts(state, &state->jobs[job]);
    int *refused_at = &state->queue.groups.items[state->queue.group[job]].refused_at;
    int epoch = atomic_load_explicit(&state->replay->ended, memory_order_relaxed) + 1;
    if (*refused_at != epoch && policy_accepts(state, job))
        return true;
    *refused_at = epoch;
    return false;
}

static void record_strips(machine *state, const running *run) {
    weft_replay *replay = state->replay;
    for (int i = 0; i < run->count; i++) {
        if (!i || run->hosts[i] != run->hosts[i - 1] + 1)
            WEFT_PUSH(replay->strips, (weft_strip){run->job, run->hosts[i], 0});
        replay->strips.items[replay->strips.count - 1].count++;
    }
}

// For the mean length of a route, this follows that from each host to one other.
static int start_traffic(machine *state, running *run, weft_behaviour behaviour) {
    WEFT_SCOPED weft_ints path = {0};
    uint64_t seed = run->job;
    for (int i = 0; i < run->count; i++) {
        int other = (i + 1 + weft_random_below(&seed, run->count - 1)) % run->count;
        WEFT_TRY(weft_find_route(state->router, run->hosts[i], run->hosts[other], &path));
    }
    state->replay->hops += (double)path.count / run->count;
    weft_job_footprint *footprint = &run->footprint;
    if (behaviour.share > 0)
        WEFT_TRY(weft_job_footprint_make(state->router, behaviour, run->hosts, run->count,
                                         state->scratch, footprint));
    if (!footprint->count)
        return WEFT_OK;
    state->replay->times[run->job].alone = footprint->alone;
    weft_job_footprint_add(footprint, behaviour.share * state->jobs[run->job].run,
                           state->replay->link_seconds);
    weft_job_footprint_add(footprint, footprint->duty, state->busy);
    weft_list_append(&state->talking, &run->talking);
    state->loads_changed = true;
    return WEFT_OK;
}

static void list_by_due(machine *state, running *run) {
    weft_list *later = &state->by_due;
    while (later->previous != &state->by_due && job_due(later->previous)->due > run->due)
        later = later->previous;
    weft_list_append(later, &run->by_due);
}

static void take_hosts(machine *state, running *run) {
    weft_allocator_take(state->allocator, run->hosts, run->count, run->class);
    list_by_due(state, run);
}

static void release_hosts(machine *state, running *run) {
    weft_allocator_release(state->allocator, run->hosts, run->count, run->class);
    weft_list_remove(&run->by_due);
}

static void take_cores(machine *state, const running *run) {
    for (int i = 0; i < run->count; i++) {
        int host = run->hosts[i];
        running *stand_in = &state->slots[host];
        if (!state->shared.used[host]) {
            *stand_in = (running){.count = 1, .hosts = WEFT_NEW(int, 1), .due = run->due};
            stand_in->hosts[0] = host;
            take_hosts(state, stand_in);
        } else if (run->due > stand_in->due) {
            stand_in->due = run->due;
            weft_list_remove(&stand_in->by_due);
            list_by_due(state, stand_in);
        }
        weft_shared_hosts_use(&state->shared, host, state->jobs[run->job].cores);
    }
}

static void release_cores(machine *state, const running *run) {
    for (int i = 0; i < run->count; i++) {
        int host = run->hosts[i];
        weft_shared_hosts_use(&state->shared, host, -state->jobs[run->job].cores);
        if (!state->shared.used[host]) {
            release_hosts(state, &state->slots[host]);
            free(state->slots[host].hosts);
        }
    }
    WEFT_PUSH(state->free_slots, (int)(run - state->slots));
}

static int slot_for(machine *state, const weft_job *job) {
    if (!job->cores)
        return state->chosen[0];
    weft_ints *spare = &state->free_slots;
    return spare->count ? spare->items[--spare->count] : state->fresh_slot++;
}

// Starts a job on the hosts that have just been chosen for it.
static int start_job(machine *state, int index) {
    const weft_job *job = &state->jobs[index];
    weft_behaviour behaviour = weft_job_behaviour(&state->replay->mix, job);
    int slot = slot_for(state, job);
    running *run = &state->slots[slot];
    *run = (running){.job = index,
                     .count = job->hosts,
                     .hosts = WEFT_NEW(int, job->hosts),
                     .class = behaviour.class,
                     .slowdown = 1,
                     .due = state->now + job->estimate};
    memcpy(run->hosts, state->chosen, job->hosts * sizeof(int));
    if (job->cores)
        take_cores(state, run);
    else
        take_hosts(state, run);
    weft_job_queue_set(&state->queue, index, INFINITY);
    state->replay->times[index] = (weft_job_times){state->now, state->now + job->run, 1};
    weft_heap_set(&state->ends, slot, state->now + job->run);
    if (state->replay->charted)
        record_strips(state, run);
    return run->count > 1 ? start_traffic(state, run, behaviour) : WEFT_OK;
}

static void end_job(machine *state, int slot) {
    running *run = &state->slots[slot];
    if (state->jobs[run->job].cores)
        release_cores(state, run);
    else
        release_hosts(state, run);
    if (run->footprint.count) {
        weft_job_footprint_add(&run->footprint, -run->footprint.duty, state->busy);
        weft_list_remove(&run->talking);
        state->loads_changed = true;
    }
    free(run->footprint.links);
    free(run->hosts);
    atomic_fetch_add_explicit(&state->replay->ended, 1, memory_order_relaxed);
}

static void update_speeds(machine *state) {
    weft_list_each_of (running, run, &state->talking, talking) {
        double slowdown = weft_slowdown(&run->footprint, state->busy);
        if (fabs(slowdown - run->slowdown) < 1e-9) // the rounding left by jobs that have gone
            continue;
        double *end = &state->replay->times[run->job].end;
        *end = state->now + (*end - state->now) * slowdown / run->slowdown;
        run->slowdown = slowdown;
        weft_heap_set(&state->ends, (int)(run - state->slots), *end);
    }
    state->loads_changed = false;
}

// What is kept for the head of the queue: a job may pass it that ends within `seconds`, or needs no
// more than `spare` hosts.
typedef struct {
    double seconds;
    int spare;
} reservation;

static reservation reserve_by_count(const machine *state) {
    int spare = weft_allocator_idle(state->allocator) - state->jobs[state->head].hosts;
    double time = state->now;
    weft_list_each (node, &state->by_due) {
        const running *run = job_due(node);
        if (spare >= 0 && run->due > time)
            break;
        spare += run->count;
        time = fmax(time, run->due);
    }
    return (reservation){time - state->now, spare};
}

// When the policy would accept the head of the queue, if jobs ended as they are due.
static double time_of_acceptance(machine *state) {
    weft_list *last = &state->by_due;
    do {
        last = last->next;
        const running *run = job_due(last);
        weft_allocator_release(state->allocator, run->hosts, run->count, run->class);
    } while (last->next != &state->by_due && !policy_accepts(state, state->head));
    for (weft_list *node = last; node != &state->by_due; node = node->previous) {
        const running *run = job_due(node);
        weft_allocator_take(state->allocator, run->hosts, run->count, run->class);
    }
    return job_due(last)->due;
}

static bool head_is_refused(const machine *state) {
    return state->head < state->arrived &&
           state->jobs[state->head].hosts <= weft_allocator_idle(state->allocator);
}

// Counting hosts cannot protect a job that the policy has refused, since any job that outlasts the
// reservation might spoil its shape.
static reservation reserve(machine *state) {
    if (state->promised_job != state->head && head_is_refused(state)) {
        state->promised_job = state->head;
        state->promised = time_of_acceptance(state);
    }
    if (state->promised_job == state->head)
        return (reservation){state->promised - state->now, 0};
    return reserve_by_count(state);
}

static int hosts_with_room(const machine *state) {
    return weft_allocator_idle(state->allocator) + (int)state->shared.with_room.count;
}

static int first_to_pass(const machine *state, int group, reservation kept) {
    int hosts = state->queue.groups.items[group].hosts;
    bool shares = state->queue.groups.items[group].cores;
    if (hosts > (shares ? hosts_with_room(state) : weft_allocator_idle(state->allocator)))
        return -1;
    return weft_job_queue_first(&state->queue, group, hosts <= kept.spare ? DBL_MAX : kept.seconds);
}

static void offer(machine *state, int group, reservation kept) {
    int job = first_to_pass(state, group, kept);
    if (job >= 0)
        weft_heap_set(&state->candidates, group, job);
}

// EASY: later jobs start, in their order, if they do not delay the first.
static int backfill(machine *state) {
    reservation kept = reserve(state);
    int room = hosts_with_room(state);
    for (int i = 0;
         i < (int)state->queue.groups.count && state->queue.groups.items[i].hosts <= room; i++)
        offer(state, i, kept);
    while (state->candidates.count) {
        int job = (int)state->candidates.entries[0].key, group = weft_heap_pop(&state->candidates);
        if (job == first_to_pass(state, group, kept)) {
            if (!choose_hosts(state, job))
                continue;
            WEFT_TRY(start_job(state, job));
            if (state->jobs[job].cores)
                kept = reserve(state);
            else if (state->jobs[job].estimate > kept.seconds)
                kept.spare -= state->jobs[job].hosts;
        }
        offer(state, group, kept);
    }
    return WEFT_OK;
}

static int start_jobs(machine *state) {
    for (; state->head < state->arrived; state->head++) {
        if (state->replay->times[state->head].end > 0)
            continue;
        if (!choose_hosts(state, state->head))
            break;
        WEFT_TRY(start_job(state, state->head));
    }
    bool room = state->head < state->arrived && hosts_with_room(state);
    return state->replay->backfill && room ? backfill(state) : WEFT_OK;
}

static int run_events(machine *state) {
    int count = (int)state->replay->trace->jobs.count;
    while (state->arrived < count || state->ends.count) {
        double next = fmin(state->arrived < count ? state->jobs[state->arrived].submit : INFINITY,
                           state->ends.count ? state->ends.entries[0].key : INFINITY);
        if (head_is_refused(state))
            state->replay->refused += (next - state->now) * weft_allocator_idle(state->allocator);
        state->now = next;
        while (state->ends.count && state->ends.entries[0].key <= next)
            end_job(state, weft_heap_pop(&state->ends));
        for (; state->arrived < count && state->jobs[state->arrived].submit <= next;
             state->arrived++)
            weft_job_queue_set(&state->queue, state->arrived, state->jobs[state->arrived].estimate);
        WEFT_TRY(start_jobs(state));
        if (state->loads_changed)
            update_speeds(state);
    }
    return WEFT_OK;
}

static void free_machine(machine *state) {
    while (state->ends.count)
        end_job(state, weft_heap_pop(&state->ends));
    weft_allocator_free(state->allocator);
    free(state->busy);
    free(state->scratch);
    weft_router_free(state->router);
    weft_job_queue_free(&state->queue);
    weft_heap_free(&state->candidates);
    weft_heap_free(&state->ends);
    free(state->slots);
    free(state->free_slots.items);
    weft_shared_hosts_free(&state->shared);
    free(state->chosen);
}

int weft_replay_run(weft_replay *replay) {
    const weft_fabric *fabric = replay->fabric;
    replay->times = WEFT_NEW(weft_job_times, replay->trace->jobs.count);
    replay->link_seconds = WEFT_NEW(double, fabric->links);
    long cores = replay->trace->cores_per_host;
    int slots = fabric->hosts + (int)WEFT_MIN(replay->trace->sharing_jobs, fabric->hosts * cores);
    WEFT_FREED_BY(free_machine)
    machine state = {
        .replay = replay,
        .jobs = replay->trace->jobs.items,
        .allocator = weft_allocator_make(fabric),
        .busy = WEFT_NEW(double, fabric->links),
        .scratch = WEFT_NEW(double, fabric->links),
        .router = weft_router_make(fabric),
        .queue = weft_job_queue_make(replay->trace, &replay->mix),
        .ends = weft_heap_make(slots),
        .slots = WEFT_NEW(running, slots),
        .fresh_slot = fabric->hosts,
        .shared = weft_shared_hosts_make(fabric->hosts, (int)cores),
        .by_due = WEFT_LIST_EMPTY(state.by_due),
        .talking = WEFT_LIST_EMPTY(state.talking),
        .promised_job = -1,
        .chosen = WEFT_NEW(int, fabric->hosts),
    };
    state.candidates = weft_heap_make((int)state.queue.groups.count);
    weft_allocator_keep_to(state.allocator, replay->hosts.items, (int)replay->hosts.count, true);
    return run_events(&state);
}

void weft_replay_free(weft_replay *replay) {
    free(replay->times);
    free(replay->link_seconds);
    free(replay->strips.items);
}

void weft_keep_connected(const weft_fabric *fabric, weft_ints *hosts) {
    WEFT_SCOPED bool *listed = WEFT_NEW(bool, fabric->hosts);
    WEFT_SCOPED int *sizes = WEFT_NEW(int, fabric->components);
    int largest = 0;
    for (size_t i = 0; i < hosts->count; i++) {
        int host = hosts->items[i], part = fabric->component[host];
        sizes[part] += !listed[host];
        listed[host] = true;
        largest = sizes[part] > sizes[largest] ? part : largest;
    }
    hosts->count = 0;
    for (int host = 0; host < fabric->hosts; host++) {
        if (listed[host] && fabric->component[host] == largest)
            WEFT_PUSH(*hosts, host);
    }
}
