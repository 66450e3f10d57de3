// Bringing Slurm's jobs into line with a round's plan.

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "cli/commands/slurm/gate.h"
#include "cli/commands/slurm/listing.h"
#include "cli/commands/slurm/round.h"
#include "cli/commands/slurm/round_state.h"
#include "fabric/hostlist.h"
#include "fabric/text.h"
#include "plan/allocate.h"

// Slurm may write a host list in another way than it was given.
static bool same_hosts(const char *one, const char *other) {
    if (!strcmp(one, other))
        return true;
    WEFT_SCOPED weft_chars first = {0}, second = {0};
    if (weft_hostlist_read(one, &first) || weft_hostlist_read(other, &second) ||
        first.count != second.count)
        return false;
    WEFT_FREED_BY(weft_names_free) weft_names names = {0};
    weft_each_name (name, first)
        weft_names_add(&names, name);
    weft_each_name (name, second) {
        if (weft_names_find(&names, name) < 0)
            return false;
    }
    return true;
}

static bool must_change(const candidate *waiting) {
    const weft_slurm_job *job = &waiting->job;
    if (job->one_host)
        return false;
    if (waiting->pin == WEFT_PIN_NONE)
        return !job->gated || job->pin != WEFT_PIN_NONE;
    return job->gated || job->pin != waiting->pin || !same_hosts(job->pinned, waiting->list);
}

static int change(round_state *round, const candidate *waiting, bool open) {
    const weft_slurm_job *job = &waiting->job;
    if (open ? weft_gate_open(job, waiting->pin, waiting->list) : weft_gate_close(job)) {
        bool late = strstr(weft_error_text(), "no longer pending") ||
                    strstr(weft_error_text(), "already finished") ||
                    strstr(weft_error_text(), "Invalid job id");
        if (late)
            return weft_fail(WEFT_ERR_PENDING, "job %s no longer waits", job->id);
        bool again = json_object_get(round->enforcer->refused, job->id);
        json_object_set_new(round->enforcer->refused, job->id, json_true());
        weft_fail(WEFT_ERR_SYSTEM, "job %s: %s", job->id, weft_error_text());
        if (!again || job->pin != WEFT_PIN_NONE)
            return WEFT_ERR_SYSTEM;
        fprintf(stderr, "weft enforce: %s\n", weft_error_text()); // one job must not stop all
        return WEFT_OK;
    }
    round->enforcer->changes++;
    if (open && must_change(waiting))
        fprintf(stderr, "weft: job %s (%s) may start %s%s\n", job->id,
                weft_job_classes[class_of(round, job)], waiting->hosts ? "on " : "anywhere",
                waiting->hosts ?: "");
    return WEFT_OK;
}

static bool is_open(const candidate *waiting) {
    return !waiting->job.gated;
}

static bool should_be_open(const candidate *waiting) {
    return waiting->job.one_host ? !waiting->behind : waiting->pin != WEFT_PIN_NONE;
}

// Under a policy that separates jobs, an old pin may not be safe beside a new one. So only the
// foremost pin moves in one step. Returns the first job that must be shut while the others move.
static size_t first_to_pause(const round_state *round) {
    bool any_change = false;
    for (size_t i = 0; round->enforcer->separates && i < round->candidates.count; i++) {
        const candidate *waiting = &round->candidates.items[i];
        if (!must_change(waiting) || !should_be_open(waiting))
            continue;
        if (any_change && is_open(waiting))
            return i;
        any_change = true;
    }
    return round->candidates.count;
}

// Jobs of one host that follow each other in the queue are changed together.
typedef WEFT_ARRAY(const weft_slurm_job *) small_jobs;

static void flush(small_jobs *jobs, bool closed) {
    weft_gate_set_small(jobs->items, jobs->count, closed);
    jobs->count = 0;
}

static int shut_from_back(round_state *round, size_t paused) {
    WEFT_SCOPED small_jobs small = {0};
    for (size_t i = round->candidates.count; i-- > 0;) {
        const candidate *waiting = &round->candidates.items[i];
        bool has_changes = is_open(waiting) || waiting->job.pin != WEFT_PIN_NONE;
        if (!has_changes || (i < paused && should_be_open(waiting)))
            continue;
        if (waiting->job.one_host) {
            WEFT_PUSH(small, &waiting->job);
            continue;
        }
        flush(&small, true);
        WEFT_TRY(change(round, waiting, false));
    }
    flush(&small, true);
    return WEFT_OK;
}

static int open_from_front(round_state *round, size_t paused) {
    WEFT_SCOPED small_jobs small = {0};
    for (size_t i = 0; i < round->candidates.count; i++) {
        const candidate *waiting = &round->candidates.items[i];
        bool stands = i < paused && is_open(waiting) && !must_change(waiting);
        if (stands || !should_be_open(waiting))
            continue;
        if (waiting->job.one_host) {
            WEFT_PUSH(small, &waiting->job);
            continue;
        }
        flush(&small, false);
        WEFT_TRY(change(round, waiting, true));
    }
    flush(&small, false);
    return WEFT_OK;
}

// Slurm may start an open job at any moment, and one that has started spoils the plan. While a job
// is shut for its pin to move, so are all behind it, lest they pass it.
int weft_apply_plan(round_state *round) {
    size_t paused = first_to_pause(round);
    WEFT_TRY(shut_from_back(round, paused));
    return open_from_front(round, paused);
}

// Slurm may never accept some hosts, as when they span its blocks, and yet not say so. A job that
// it tries in vain would hold up the queue.
void weft_find_stalled(round_state *round) {
    weft_enforcer *enforcer = round->enforcer;
    json_t *stalled = json_object();
    for (size_t i = 0; i < round->candidates.count; i++) {
        const candidate *waiting = &round->candidates.items[i];
        const char *id = waiting->job.id, *reason = weft_field(waiting->job.row, "Reason");
        bool excused = waiting->limited || weft_word_among(reason, "Priority|Licenses|None");
        if (!waiting->due || excused || must_change(waiting))
            continue;
        json_int_t deadline = json_integer_value(json_object_get(enforcer->stalled, id));
        deadline = deadline ?: (json_int_t)weft_deadline(enforcer->patience);
        json_object_set_new(stalled, id, json_integer(deadline));
        if (weft_now() > (uint64_t)deadline)
            json_object_set_new(enforcer->refused, id, json_true());
    }
    json_decref(enforcer->stalled);
    enforcer->stalled = stalled;
}
