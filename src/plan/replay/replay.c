#include "plan/replay/replay.h"

#include <float.h>

#include "base/random.h"
#include "plan/replay/queue.h"
#include "plan/sensitivity.h"

// A running job is kept under the first of its hosts, which is its slot.
typedef struct {
    int job, count, *hosts;
    weft_class class;
    weft_footprint footprint;
    double slowdown;
    double due; // when its estimate runs out
} running;

typedef struct {
    weft_replay *replay;
    const weft_job *jobs;
    double now;
    int head, arrived; // the first job that has not started, and the first not yet submitted
    weft_allocator *allocator;
    weft_contention *contention;
    weft_router *router;
    weft_queue queue;
    weft_heap candidates; // groups of the queue, by their first job that could be backfilled
    weft_heap ends;       // slots, by when their jobs will end at their present speeds
    running *slots;
    weft_ints by_due;  // the slots in use
    weft_ints talking; // those whose jobs use links between switches
    bool loads_changed;
    int *refused_at;  // by group: one more than the jobs ended when the policy last refused it
    int promised_job; // the latest head of the queue that the policy refused, or -1
    double promised;  // when the policy will accept it
    int *chosen;
    weft_traffic traffic;
    weft_ints path;
} machine;

static void insert(weft_ints *list, size_t at, int value) {
    WEFT_PUSH(*list, 0);
    memmove(list->items + at + 1, list->items + at, (list->count - 1 - at) * sizeof(int));
    list->items[at] = value;
}

static void take_out(weft_ints *list, int value) {
    size_t at = 0;
    while (list->items[at] != value)
        at++;
    memmove(list->items + at, list->items + at + 1, (--list->count - at) * sizeof(int));
}

// Round the hosts that are left out there may never be a shape that the policy accepts. Such a job
// waits until it is alone, and then gets the first hosts.
static bool policy_accepts(machine *state, int job) {
    const weft_job_mix *mix = &state->replay->mix;
    weft_host_request request = {state->jobs[job].hosts,
                                 weft_job_behaviour(mix, &state->jobs[job]).class,
                                 weft_mix(weft_mix(mix->seed) + job)};
    if (request.count > weft_allocator_idle(state->allocator))
        return false;
    if (weft_allocate(state->allocator, state->replay->policy, request, state->chosen))
        return true;
    if (!state->by_due.count)
        memcpy(state->chosen, state->replay->hosts->items, request.count * sizeof(int));
    return !state->by_due.count;
}

// A request that the policy has refused is not put to it again until some job has ended.
static bool choose_hosts(machine *state, int job) {
    int *refused_at = &state->refused_at[state->queue.group[job]];
    int epoch = atomic_load_explicit(&state->replay->ended, memory_order_relaxed) + 1;
    if (*refused_at != epoch && policy_accepts(state, job))
        return true;
    *refused_at = epoch;
    return false;
}

static void record_strips(machine *state, const running *run) {
    weft_replay *replay = state->replay;
    if (replay->strips.count >= WEFT_MOST_STRIPS) {
        replay->strips_until = fmin(replay->strips_until, state->now);
        return;
    }
    for (int i = 0; i < run->count; i++) {
        if (!i || run->hosts[i] != run->hosts[i - 1] + 1)
            WEFT_PUSH(replay->strips, (weft_strip){run->job, run->hosts[i], 0});
        replay->strips.items[replay->strips.count - 1].count++;
    }
}

// Follows the route from each host to one other.
static int record_hops(machine *state, const running *run) {
    uint64_t seed = run->job;
    state->path.count = 0;
    for (int i = 0; i < run->count; i++) {
        int other = (i + 1 + weft_random_below(&seed, run->count - 1)) % run->count;
        WEFT_TRY(weft_find_route(state->router, run->hosts[i], run->hosts[other], &state->path));
    }
    state->replay->hops += (double)state->path.count / run->count;
    return WEFT_OK;
}

static int start_traffic(machine *state, running *run, weft_behaviour behaviour) {
    WEFT_TRY(weft_job_traffic(behaviour.pattern, run->count, &state->traffic));
    WEFT_TRY(weft_footprint_make(state->contention, &state->traffic, run->hosts, behaviour.share,
                                 &run->footprint));
    if (!run->footprint.count)
        return WEFT_OK;
    double seconds = behaviour.share * state->jobs[run->job].run;
    for (int i = 0; i < run->footprint.count; i++) {
        weft_link_load use = run->footprint.links[i];
        state->replay->link_seconds[use.link] += use.load * seconds;
    }
    weft_contention_add(state->contention, &run->footprint);
    WEFT_PUSH(state->talking, run->hosts[0]);
    state->loads_changed = true;
    return WEFT_OK;
}

// Starts a job on the hosts that have just been chosen for it.
static int start_job(machine *state, int index) {
    const weft_job *job = &state->jobs[index];
    weft_behaviour behaviour = weft_job_behaviour(&state->replay->mix, job);
    int slot = state->chosen[0];
    running *run = &state->slots[slot];
    *run = (running){.job = index,
                     .count = job->hosts,
                     .hosts = WEFT_NEW(int, job->hosts),
                     .class = behaviour.class,
                     .slowdown = 1,
                     .due = state->now + job->estimate};
    memcpy(run->hosts, state->chosen, job->hosts * sizeof(int));
    weft_allocator_take(state->allocator, run->hosts, run->count, run->class);
    weft_queue_set(&state->queue, index, INFINITY);
    state->replay->times[index] = (weft_job_times){state->now, state->now + job->run};
    weft_heap_set(&state->ends, slot, state->now + job->run);
    size_t at = state->by_due.count;
    while (at && state->slots[state->by_due.items[at - 1]].due > run->due)
        at--;
    insert(&state->by_due, at, slot);
    record_strips(state, run);
    if (run->count == 1)
        return WEFT_OK;
    WEFT_TRY(record_hops(state, run));
    return behaviour.share > 0 ? start_traffic(state, run, behaviour) : WEFT_OK;
}

static void end_job(machine *state, int slot) {
    running *run = &state->slots[slot];
    weft_allocator_release(state->allocator, run->hosts, run->count, run->class);
    take_out(&state->by_due, slot);
    if (run->footprint.count) {
        weft_contention_remove(state->contention, &run->footprint);
        take_out(&state->talking, slot);
        state->loads_changed = true;
    }
    weft_footprint_free(&run->footprint);
    free(run->hosts);
    run->hosts = NULL;
    atomic_fetch_add_explicit(&state->replay->ended, 1, memory_order_relaxed);
}

static void update_speeds(machine *state) {
    for (size_t i = 0; state->loads_changed && i < state->talking.count; i++) {
        running *run = &state->slots[state->talking.items[i]];
        double slowdown = weft_slowdown(state->contention, &run->footprint);
        if (fabs(slowdown - run->slowdown) < 1e-9) // the rounding left by jobs that have gone
            continue;
        double *end = &state->replay->times[run->job].end;
        *end = state->now + (*end - state->now) * slowdown / run->slowdown;
        run->slowdown = slowdown;
        weft_heap_set(&state->ends, state->talking.items[i], *end);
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
    for (size_t i = 0; i < state->by_due.count; i++) {
        const running *run = &state->slots[state->by_due.items[i]];
        if (spare >= 0 && run->due > time)
            break;
        spare += run->count;
        time = fmax(time, run->due);
    }
    return (reservation){time - state->now, spare};
}

// When the policy would accept the head of the queue, if jobs ended as they are due.
static double time_of_acceptance(machine *state) {
    size_t released = 0;
    const running *run;
    do {
        run = &state->slots[state->by_due.items[released++]];
        weft_allocator_release(state->allocator, run->hosts, run->count, run->class);
    } while (released < state->by_due.count && !policy_accepts(state, state->head));
    double time = run->due;
    while (released) {
        run = &state->slots[state->by_due.items[--released]];
        weft_allocator_take(state->allocator, run->hosts, run->count, run->class);
    }
    return time;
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

static int first_to_pass(const machine *state, int group, reservation kept) {
    int hosts = state->queue.trees[group].hosts;
    if (hosts > weft_allocator_idle(state->allocator))
        return -1;
    return weft_queue_first(&state->queue, group, hosts <= kept.spare ? DBL_MAX : kept.seconds);
}

static void offer(machine *state, int group, reservation kept) {
    int job = first_to_pass(state, group, kept);
    if (job >= 0)
        weft_heap_set(&state->candidates, group, job);
}

// EASY: later jobs start, in their order, if they do not delay the first.
static int backfill(machine *state) {
    reservation kept = reserve(state);
    int idle = weft_allocator_idle(state->allocator);
    for (int i = 0; i < state->queue.groups && state->queue.trees[i].hosts <= idle; i++)
        offer(state, i, kept);
    while (state->candidates.count) {
        int job = (int)state->candidates.entries[0].key, group = weft_heap_pop(&state->candidates);
        if (job == first_to_pass(state, group, kept)) {
            if (!choose_hosts(state, job))
                continue;
            WEFT_TRY(start_job(state, job));
            kept.spare -= state->jobs[job].estimate > kept.seconds ? state->jobs[job].hosts : 0;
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
    bool room = state->head < state->arrived && weft_allocator_idle(state->allocator);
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
            weft_queue_set(&state->queue, state->arrived, state->jobs[state->arrived].estimate);
        WEFT_TRY(start_jobs(state));
        update_speeds(state);
    }
    return WEFT_OK;
}

static void free_machine(machine *state) {
    while (state->ends.count)
        end_job(state, weft_heap_pop(&state->ends));
    weft_allocator_free(state->allocator);
    weft_contention_free(state->contention);
    weft_router_free(state->router);
    weft_queue_free(&state->queue);
    weft_heap_free(&state->candidates);
    weft_heap_free(&state->ends);
    weft_traffic_free(&state->traffic);
    free(state->slots);
    free(state->by_due.items);
    free(state->talking.items);
    free(state->refused_at);
    free(state->chosen);
    free(state->path.items);
}

int weft_replay_run(weft_replay *replay) {
    const weft_fabric *fabric = replay->fabric;
    replay->times = WEFT_NEW(weft_job_times, replay->trace->jobs.count);
    replay->link_seconds = WEFT_NEW(double, fabric->links);
    replay->strips_until = INFINITY;
    weft_router *router = weft_router_make(fabric);
    machine state = {
        .replay = replay,
        .jobs = replay->trace->jobs.items,
        .allocator = weft_allocator_make(fabric),
        .contention = weft_contention_make(router),
        .router = router,
        .queue = weft_queue_make(replay->trace, &replay->mix),
        .ends = weft_heap_make(fabric->hosts),
        .slots = WEFT_NEW(running, fabric->hosts),
        .promised_job = -1,
        .chosen = WEFT_NEW(int, fabric->hosts),
    };
    state.candidates = weft_heap_make(state.queue.groups);
    state.refused_at = WEFT_NEW(int, state.queue.groups);
    for (int host = 0, used = 0; host < fabric->hosts; host++) {
        if (used < (int)replay->hosts->count && replay->hosts->items[used] == host)
            used++;
        else
            weft_allocator_leave_out(state.allocator, host);
    }
    int failure = run_events(&state);
    free_machine(&state);
    return failure;
}

void weft_replay_free(weft_replay *replay) {
    free(replay->times);
    free(replay->link_seconds);
    free(replay->strips.items);
}

void weft_keep_connected(const weft_fabric *fabric, weft_ints *hosts) {
    bool *listed = WEFT_NEW(bool, fabric->hosts);
    int *sizes = WEFT_NEW(int, fabric->components), largest = 0;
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
    free(listed);
    free(sizes);
}
