// Bringing Slurm's jobs into line with a round's plan.

#include "cli/commands/slurm/round_state.h"

void weft_set_small_jobs(const round_state *round, bool closed) {
    WEFT_SCOPED WEFT_ARRAY(const weft_slurm_job *) jobs = {0};
    for (size_t i = 0; i < round->candidates.count; i++) {
        const candidate *waiting = &round->candidates.items[i];
        if (waiting->job.one_host && waiting->behind == closed && waiting->job.gated != closed)
            WEFT_PUSH(jobs, &waiting->job);
    }
    weft_gate_set_small(jobs.items, jobs.count, closed);
}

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
    if (open)
        fprintf(stderr, "weft: job %s (%s) may start %s%s\n", job->id,
                weft_job_classes[class_of(round, job)], waiting->hosts ? "on " : "anywhere",
                waiting->hosts ?: "");
    return WEFT_OK;
}

// Slurm may start an open job at any moment. So all the pins that are to change are shut first,
// from the back of the queue, and a job that has started meanwhile spoils the plan. The foremost
// is changed in one step, lest others take its hosts while it is shut.
int weft_apply_plan(round_state *round) {
    WEFT_SCOPED weft_ints changing = {0};
    const candidate *all = round->candidates.items;
    for (size_t i = 0; i < round->candidates.count; i++) {
        if (must_change(&all[i]))
            WEFT_PUSH(changing, (int)i);
    }
    for (size_t i = changing.count; i-- > 0;) {
        const candidate *waiting = &all[changing.items[i]];
        bool in_one_step = i == 0 || waiting->job.gated;
        if (waiting->pin == WEFT_PIN_NONE || !in_one_step)
            WEFT_TRY(change(round, waiting, false));
    }
    for (size_t i = 0; i < changing.count; i++) {
        if (all[changing.items[i]].pin != WEFT_PIN_NONE)
            WEFT_TRY(change(round, &all[changing.items[i]], true));
    }
    return WEFT_OK;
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
