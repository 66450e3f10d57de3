// Booking hosts for the waiting jobs, one after another.

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "cli/commands/slurm/cluster.h"
#include "cli/commands/slurm/gate.h"
#include "cli/commands/slurm/listing.h"
#include "cli/commands/slurm/round.h"
#include "cli/commands/slurm/round_state.h"
#include "fabric/text.h"
#include "plan/allocate.h"
#include "plan/calendar.h"

// How many jobs are booked for later, and how many are looked at.
enum { BOOKED_AHEAD = 16, LOOKED_AT = 500 };

static void free_round(round_state *round) {
    for (size_t i = 0; i < round->candidates.count; i++) {
        free(round->candidates.items[i].list);
        free(round->candidates.items[i].hosts);
    }
    free(round->candidates.items);
    free(round->deadlines);
    free(round->fit.opens);
    free(round->fit.room);
    weft_cluster_free(&round->cluster);
    weft_slurm_queue_free(&round->queue);
}

static void book_running_jobs(round_state *round) {
    const weft_slurm_job *jobs = round->queue.jobs.items;
    for (size_t i = 0, count = round->queue.jobs.count; i < count; i++) {
        if (jobs[i].pending)
            continue;
        weft_booking booking = {.class = class_of(round, &jobs[i]),
                                .running = true,
                                .exclusive = jobs[i].exclusive,
                                .end = weft_job_seconds(&jobs[i])};
        long whole = weft_field_number(jobs[i].row, "HetJobID");
        for (;; i++) { // the parts of a heterogeneous job exchange messages, so they count as one
            weft_known_hosts(round->cluster.fabric, weft_field(jobs[i].row, "NodeList"),
                             &booking.hosts);
            if (!whole || i + 1 == count || weft_field_number(jobs[i + 1].row, "HetJobID") != whole)
                break;
        }
        if (booking.hosts.count)
            qsort(booking.hosts.items, booking.hosts.count, sizeof(int), weft_compare_ints);
        weft_calendar_add(round->enforcer->calendar, booking);
    }
}

static weft_waiting_job describe(const round_state *round, const weft_slurm_job *job) {
    weft_class class = class_of(round, job);
    bool shares = weft_word_among(weft_field(job->row, "OverSubscribe"), "OK|YES");
    return (weft_waiting_job){
        .request = {.count = round->fit.count,
                    .class = class,
                    .seed = (uint64_t)weft_field_number(job->row, "ArrayJobID")},
        .exclusive = job->exclusive,
        .at_once = round->booked_ahead >= BOOKED_AHEAD,
        .seconds = weft_job_seconds(job),
        .opens = round->fit.opens,
        .room = shares && class == WEFT_INSENSITIVE ? round->fit.room : NULL,
    };
}

// Keeps a job to the hosts that it names, if they are all that it needs.
static bool keep_to_required(round_state *round, const weft_slurm_job *job) {
    const weft_fabric *fabric = round->cluster.fabric;
    WEFT_SCOPED weft_ints required = {0};
    if (!weft_known_hosts(fabric, job->required, &required) ||
        required.count < (size_t)round->fit.most)
        return false;
    WEFT_SCOPED bool *is_required = WEFT_NEW(bool, fabric->hosts);
    for (size_t i = 0; i < required.count; i++)
        is_required[required.items[i]] = true;
    round->fit.count = round->fit.most = (int)required.count;
    for (int host = 0; host < fabric->hosts; host++) {
        if (!is_required[host])
            round->fit.opens[host] = INFINITY;
    }
    return true;
}

// Fits the job to a partition, and says how it could be pinned there.
static weft_pin fit_job(round_state *round, const weft_slurm_job *job, int partition) {
    weft_cluster_fit(&round->cluster, job, partition, &round->fit);
    bool understood = round->fit.suitable >= round->fit.count && !is_heterogeneous(job) &&
                      weft_constraint_is_plain(weft_field(job->row, "Feature")) &&
                      !json_object_get(round->enforcer->refused, job->id);
    if (!understood)
        return WEFT_PIN_NONE;
    if (*job->required)
        return keep_to_required(round, job) ? WEFT_PIN_UNTOUCHED : WEFT_PIN_NONE;
    // Slurm holds the queue for a job that excludes nodes, but not for one that requires them.
    return *job->excluded ? WEFT_PIN_REQUIRED : WEFT_PIN_EXCLUDED;
}

// A job that takes a range of sizes gets its largest if that is free now, and else its smallest.
static weft_booking find_hosts(round_state *round, const weft_slurm_job *job, weft_pin pin) {
    weft_waiting_job waiting = describe(round, job), largest = waiting;
    if (round->fit.most > round->fit.count && pin == WEFT_PIN_EXCLUDED) {
        largest.request.count = round->fit.most;
        largest.at_once = largest.loose = true;
        weft_booking booking = weft_calendar_find(round->enforcer->calendar, &largest);
        if (booking.hosts.count)
            return booking;
    }
    return weft_calendar_find(round->enforcer->calendar, &waiting);
}

// Slurm may give the job any node of its partitions. Returns false if the network has none of them.
static bool fit_anywhere(round_state *round, const weft_slurm_job *job) {
    const weft_cluster *cluster = &round->cluster;
    bool any = false;
    for (int host = 0; host < cluster->fabric->hosts; host++)
        round->fit.opens[host] = INFINITY;
    for (size_t partition = 0; partition < cluster->partitions.count; partition++) {
        const weft_ints *nodes = &cluster->partitions.items[partition].nodes;
        size_t count = asks_for(round, job, partition) ? nodes->count : 0;
        for (size_t i = 0; i < count; i++) {
            int host = cluster->nodes.items[nodes->items[i]].host;
            if (host >= 0)
                round->fit.opens[host] = 0;
            any |= host >= 0;
        }
    }
    return any;
}

// Later jobs must not delay a job while it waits for hosts that Slurm does not yet know to keep.
static void keep_clear(round_state *round, const weft_slurm_job *job, double start) {
    double deadline = fmin(start, WEFT_UNLIMITED_SECONDS - 1); // no job without a limit meets it
    weft_waiting_job waiting = describe(round, job);
    weft_calendar_keep_clear(round->enforcer->calendar, &waiting, deadline);
    for (size_t partition = 0; partition < round->cluster.partitions.count; partition++) {
        if (asks_for(round, job, partition))
            round->deadlines[partition] = fmin(round->deadlines[partition], deadline);
    }
}

static void add_booking(round_state *round, const weft_slurm_job *job, weft_booking booking) {
    bool booked_in_time = booking.hosts.count && booking.start <= booking.expected;
    if (isfinite(booking.expected) && !booked_in_time)
        keep_clear(round, job, booking.expected);
    round->booked_ahead += booking.expected > 0 && isfinite(booking.expected);
    weft_calendar_add(round->enforcer->calendar, booking);
}

static void plan_anywhere(round_state *round, candidate *waiting) {
    bool in_network = fit_anywhere(round, &waiting->job);
    weft_waiting_job job = describe(round, &waiting->job);
    weft_booking booking = weft_calendar_find_anywhere(round->enforcer->calendar, &job);
    if (booking.hosts.count || !in_network) {
        waiting->pin = WEFT_PIN_UNTOUCHED;
        waiting->list = weft_copy_text("");
    }
    add_booking(round, &waiting->job, booking);
}

static bool is_sooner(const weft_booking *booking, const weft_booking *best) {
    if (!booking->hosts.count != !best->hosts.count)
        return booking->hosts.count > 0;
    return booking->start < best->start;
}

static void plan_job(round_state *round, candidate *waiting) {
    const weft_slurm_job *job = &waiting->job;
    weft_booking best = {.start = INFINITY, .expected = INFINITY};
    weft_pin pin = WEFT_PIN_NONE;
    for (size_t partition = 0; partition < round->cluster.partitions.count; partition++) {
        weft_pin possible =
            asks_for(round, job, partition) ? fit_job(round, job, (int)partition) : WEFT_PIN_NONE;
        if (possible == WEFT_PIN_NONE)
            continue;
        if (round->fit.most == 1 && !round->enforcer->separates) { // nothing to choose or promise
            pin = WEFT_PIN_NONE;
            break;
        }
        pin = possible;
        weft_booking booking = find_hosts(round, job, pin);
        if (is_sooner(&booking, &best)) {
            free(best.hosts.items);
            best = booking;
        } else {
            free(booking.hosts.items);
        }
    }
    if (pin == WEFT_PIN_NONE) {
        free(best.hosts.items);
        plan_anywhere(round, waiting);
        return;
    }
    if (best.hosts.count) {
        waiting->pin = pin;
        waiting->due = best.start == 0;
        waiting->hosts = weft_hostlist_text(round->cluster.fabric->host_names.items, &best.hosts);
        waiting->list = pin == WEFT_PIN_EXCLUDED
                            ? weft_cluster_others(&round->cluster, job, &best.hosts)
                            : weft_copy_text(pin == WEFT_PIN_REQUIRED ? waiting->hosts : "");
    }
    add_booking(round, job, best);
}

// Slurm keeps nodes only for jobs that are through the gate.
static bool could_delay_others(const round_state *round, const weft_slurm_job *job) {
    bool delays = false;
    for (size_t partition = 0; partition < round->cluster.partitions.count; partition++) {
        if (!asks_for(round, job, partition))
            continue;
        if (weft_job_seconds(job) <= round->deadlines[partition])
            return false;
        delays = true;
    }
    return delays;
}

static int plan_all(round_state *round) {
    const weft_fabric *fabric = round->enforcer->fabric;
    WEFT_TRY(weft_cluster_read(fabric, &round->cluster));
    round->fit.opens = WEFT_NEW(double, fabric->hosts);
    round->fit.room = WEFT_NEW(bool, fabric->hosts);
    weft_sort_candidates(round);
    weft_calendar_clear(round->enforcer->calendar);
    book_running_jobs(round);
    round->deadlines = WEFT_NEW(double, round->cluster.partitions.count);
    for (size_t partition = 0; partition < round->cluster.partitions.count; partition++)
        round->deadlines[partition] = INFINITY;
    for (size_t i = 0, looked_at = 0; i < round->candidates.count; i++) {
        candidate *waiting = &round->candidates.items[i];
        if (waiting->job.one_host)
            waiting->behind = could_delay_others(round, &waiting->job);
        else if (waiting->eligible && looked_at++ < LOOKED_AT)
            plan_job(round, waiting);
    }
    weft_find_stalled(round);
    return WEFT_OK;
}

int weft_enforce_round(weft_enforcer *enforcer) {
    WEFT_FREED_BY(free_round) round_state round = {.enforcer = enforcer};
    WEFT_TRY(weft_slurm_queue_read(&round.queue));
    weft_list_candidates(&round);
    bool any_to_place = false;
    for (size_t i = 0; i < round.candidates.count; i++)
        any_to_place |= !round.candidates.items[i].job.one_host;
    if (any_to_place)
        WEFT_TRY(plan_all(&round));
    return weft_apply_plan(&round);
}
