// The waiting jobs that a round considers, in Slurm's order.

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "cli/commands/slurm/gate.h"
#include "cli/commands/slurm/listing.h"
#include "cli/commands/slurm/round_state.h"
#include "fabric/text.h"

enum { TASKS_OF_ARRAY = 64 }; // that one round looks at

// Slurm cannot add a licence to a choice of them.
static bool is_left_to_slurm(const weft_slurm_job *job) {
    return strchr(weft_field(job->row, "Licenses"), '|');
}

static candidate make_candidate(const round_state *round, const weft_slurm_job *job) {
    const char *reason = weft_field(job->row, "Reason");
    candidate made = {
        .job = *job,
        .priority = weft_field_number(job->row, "PriorityLong"),
        .limited = weft_begins_with(reason, "Assoc|QOS|Max|Accounting"),
        .reserved = *weft_field(job->row, "Reservation"),
        .number = weft_field_number(job->row, "ArrayJobID"),
        .order = (long)round->candidates.count,
    };
    made.eligible = made.priority > 0 &&
                    !weft_begins_with(reason, "Dependency|JobHeld|BeginTime|Partition|Invalid|"
                                              "JobArrayTaskLimit|BadConstraints|Cleaning");
    return made;
}

// Slurm splits a task off its array when the task is changed. The rest stay at the gate.
static void add_tasks(round_state *round, const weft_slurm_job *array) {
    const char *tasks = weft_field(array->row, "ArrayTaskID"), *throttle = strchr(tasks, '%');
    long wanted =
        throttle ? WEFT_MIN(strtol(throttle + 1, NULL, 10), TASKS_OF_ARRAY) : TASKS_OF_ARRAY;
    for (char *rest = (char *)tasks; wanted > 0 && isdigit((unsigned char)*rest);) {
        long first = strtol(rest, &rest, 10), last = first, step = 1;
        if (*rest == '-')
            last = strtol(rest + 1, &rest, 10);
        if (*rest == ':')
            step = strtol(rest + 1, &rest, 10);
        if (*rest == '.') // squeue cut the list short, perhaps within a number
            return;
        for (long task = first; task <= last && wanted > 0; task += WEFT_MAX(step, 1), wanted--) {
            candidate made = make_candidate(round, array);
            snprintf(made.job.id, sizeof made.job.id, "%ld_%ld",
                     weft_field_number(array->row, "ArrayJobID"), task);
            WEFT_PUSH(round->candidates, made);
        }
        rest += *rest == ',';
    }
}

void weft_list_candidates(round_state *round) {
    json_t *refused = json_object();
    for (size_t i = 0; i < round->queue.jobs.count; i++) {
        const weft_slurm_job *job = &round->queue.jobs.items[i];
        if (!job->pending || is_left_to_slurm(job))
            continue;
        bool pinned = job->pin == WEFT_PIN_EXCLUDED || job->pin == WEFT_PIN_REQUIRED;
        if ((pinned && !strcmp(weft_field(job->row, "Reason"), "BadConstraints")) ||
            json_object_get(round->enforcer->refused, job->id))
            json_object_set_new(refused, job->id, json_true());
        bool whole_array = strpbrk(weft_field(job->row, "ArrayTaskID"), ",-%");
        if (whole_array && job->gated && !job->one_host) {
            add_tasks(round, job);
            continue;
        }
        candidate made = make_candidate(round, job);
        made.eligible &= !whole_array;
        WEFT_PUSH(round->candidates, made);
    }
    json_decref(round->enforcer->refused);
    round->enforcer->refused = refused;
}

// The order in which Slurm tries jobs, but with those that a limit holds back last.
static int compare_candidates(const void *one, const void *other) {
    const candidate *first = one, *second = other;
    const long keys[][2] = {{first->limited, second->limited}, {second->reserved, first->reserved},
                            {second->tier, first->tier},       {second->priority, first->priority},
                            {first->number, second->number},   {first->order, second->order}};
    for (size_t key = 0; key < WEFT_COUNT(keys); key++) {
        if (keys[key][0] != keys[key][1])
            return keys[key][0] < keys[key][1] ? -1 : 1;
    }
    return 0;
}

void weft_sort_candidates(round_state *round) {
    for (size_t i = 0; i < round->candidates.count; i++) {
        candidate *waiting = &round->candidates.items[i];
        const char *task = strchr(waiting->job.id, '_');
        waiting->order = task ? strtol(task + 1, NULL, 10) : waiting->order;
        for (size_t partition = 0; partition < round->cluster.partitions.count; partition++) {
            long tier = round->cluster.partitions.items[partition].tier;
            if (asks_for(round, &waiting->job, partition))
                waiting->tier = WEFT_MAX(waiting->tier, tier);
        }
    }
    qsort(round->candidates.items, round->candidates.count, sizeof(candidate), compare_candidates);
}
