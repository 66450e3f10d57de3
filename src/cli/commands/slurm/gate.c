#include "cli/commands/slurm/gate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/planner/placing.h"
#include "fabric/text.h"

enum { ONE_HOST_LICENCES = 2, JOBS_IN_ONE_CALL = 1000 };

static const char fields[] =
    "JobID,ArrayJobID,ArrayTaskID,HetJobID,HetJobOffset,State,Reason,PriorityLong,Partition,"
    "NumNodes,NumCPUs,MinCpus,MinMemory,tres-alloc,tres-per-node,tres-per-job,OverSubscribe,"
    "Feature,Reservation,Licenses,ReqNodes,TimeLeft,NodeList,Comment";

static bool names_licence(const char *item, const char *name) {
    return strcspn(item, ":=,") == strlen(name) && !strncmp(item, name, strlen(name));
}

static long count_licences(const json_t *row, const char *name) {
    for (const char *item = weft_field(row, "Licenses"); item; item = strchr(item, ',')) {
        item += *item == ',';
        if (!names_licence(item, name))
            continue;
        const char *after = item + strlen(name);
        return *after && *after != ',' ? strtol(after + 1, NULL, 10) : 1;
    }
    return 0;
}

// scontrol's word for the job's licences, with `ours` in the place of the gate's and the pin's.
static char *licences_with(const weft_slurm_job *job, const char *ours) {
    WEFT_SCOPED char *list = weft_copy_text(weft_field(job->row, "Licenses"));
    char *word = weft_format("Licenses=%s", ours);
    for (char *rest = list; rest;) {
        const char *item = strsep(&rest, ",");
        if (!*item || names_licence(item, "weft") || names_licence(item, "weft_pin"))
            continue;
        WEFT_SCOPED char *before = word;
        word = weft_format("%s%s%s", before, strcmp(before, "Licenses=") ? "," : "", item);
    }
    return word;
}

static weft_slurm_job read_job(const json_t *row, const char *excluded) {
    long gate = count_licences(row, "weft"), pin = count_licences(row, "weft_pin");
    bool unmarked_and_small = !gate && !pin && weft_field_number(row, "NumNodes") <= 1;
    weft_slurm_job job = {
        .row = row,
        .pending = !strcmp(weft_field(row, "State"), "PENDING"),
        .gated = gate > 0,
        .one_host =
            (gate == ONE_HOST_LICENCES || unmarked_and_small) && !*weft_field(row, "HetJobID"),
        .exclusive = count_licences(row, "weft_sensitive") > 0,
        .pin = pin > 0 && pin <= WEFT_PIN_UNTOUCHED ? (weft_pin)pin : WEFT_PIN_NONE,
        .pinned = "",
        .required = weft_field(row, "ReqNodes"),
        .excluded = excluded,
    };
    if (job.pin == WEFT_PIN_EXCLUDED) {
        job.pinned = job.excluded;
        job.excluded = "";
    } else if (job.pin == WEFT_PIN_REQUIRED) {
        job.pinned = job.required;
        job.required = "";
    }
    // A plain number would stand for all the tasks of an array, or all the parts of a job.
    long task;
    if (*weft_field(row, "HetJobID"))
        snprintf(job.id, sizeof job.id, "%ld+%ld", weft_field_number(row, "HetJobID"),
                 weft_field_number(row, "HetJobOffset"));
    else if (weft_scan_whole(weft_field(row, "ArrayTaskID"), &task))
        snprintf(job.id, sizeof job.id, "%ld_%ld", weft_field_number(row, "ArrayJobID"), task);
    else
        snprintf(job.id, sizeof job.id, "%ld", weft_field_number(row, "JobID"));
    return job;
}

// Only squeue's short form of formats has the excluded nodes. Maps job numbers to them.
static int read_exclusions(json_t *by_job) {
    const char *command[] = {"squeue",           "--noheader",     "--all",
                             "--states=PENDING", "--format=%A %x", NULL};
    weft_text text;
    WEFT_TRY(weft_slurm_list(command, &text));
    for (char *line; (line = weft_text_line(&text));) {
        const char *number = strsep(&line, " ");
        json_object_set_new(by_job, number, json_string_nocheck(line ?: ""));
    }
    return WEFT_OK;
}

int weft_slurm_queue_read(weft_slurm_queue *queue) {
    *queue = (weft_slurm_queue){0};
    json_auto_t *exclusions = json_object();
    WEFT_TRY(read_exclusions(exclusions));
    const char *options[] = {"--states=PENDING,RUNNING,CONFIGURING,SUSPENDED,COMPLETING",
                             "--sort=i", NULL};
    WEFT_TRY(weft_slurm_rows("squeue", fields, options, &queue->rows));
    json_t *row;
    size_t index;
    json_array_foreach (queue->rows, index, row) {
        json_t *excluded = json_object_get(exclusions, weft_field(row, "JobID"));
        if (excluded)
            json_object_set(row, "ExcNodes", excluded);
        weft_slurm_job job = read_job(row, weft_field(row, "ExcNodes"));
        bool came_between = job.pending && !excluded;
        bool may_span = job.pin != WEFT_PIN_NONE || weft_field_number(row, "NumNodes") > 1;
        if (came_between && may_span && !job.gated)
            return weft_fail(WEFT_ERR_PENDING, "job %s came while the queue was read", job.id);
        if (!came_between)
            WEFT_PUSH(queue->jobs, job);
    }
    return WEFT_OK;
}

void weft_slurm_queue_free(weft_slurm_queue *queue) {
    json_decref(queue->rows);
    free(queue->jobs.items);
}

// ExcNodeList is always set: only a waiting job's can be, so Slurm refuses a change that is late.
static int update(const weft_slurm_job *job, const char *ours, weft_pin pin, const char *list) {
    WEFT_SCOPED char *which = weft_format("JobId=%s", job->id);
    WEFT_SCOPED char *licences = licences_with(job, ours);
    WEFT_SCOPED char *excluded =
        weft_format("ExcNodeList=%s", pin == WEFT_PIN_EXCLUDED ? list : job->excluded);
    WEFT_SCOPED char *required = NULL;
    if (pin == WEFT_PIN_REQUIRED || job->pin == WEFT_PIN_REQUIRED)
        required = weft_format("ReqNodeList=%s", pin == WEFT_PIN_REQUIRED ? list : "");
    const char *command[] = {"scontrol", "update", which, licences, excluded, required, NULL};
    return weft_capture(command, environ, &(weft_text){0});
}

int weft_gate_close(const weft_slurm_job *job) {
    return update(job, "weft", WEFT_PIN_NONE, "");
}

int weft_gate_open(const weft_slurm_job *job, weft_pin pin, const char *list) {
    WEFT_SCOPED char *mark = weft_format("weft_pin:%d", (int)pin);
    return update(job, mark, pin, list);
}

// Jobs in a row that have the same licences share a call.
void weft_gate_set_small(const weft_slurm_job *const *jobs, size_t count, bool closed) {
    for (size_t next = 0; next < count;) {
        const weft_slurm_job *first = jobs[next];
        size_t end = WEFT_MIN(next + JOBS_IN_ONE_CALL, count);
        WEFT_SCOPED char *which = weft_format("JobId=%s", first->id);
        while (++next < end && !strcmp(weft_field(jobs[next]->row, "Licenses"),
                                       weft_field(first->row, "Licenses"))) {
            WEFT_SCOPED char *before = which;
            which = weft_format("%s,%s", before, jobs[next]->id);
        }
        WEFT_SCOPED char *licences = licences_with(first, closed ? "weft:2" : "");
        weft_capture((const char *[]){"scontrol", "update", which, licences, NULL}, environ,
                     &(weft_text){0});
    }
}

// A running job keeps its pin, which would bind it again if it were requeued.
int weft_gate_unpin_all(long *undone, long *left) {
    WEFT_FREED_BY(weft_slurm_queue_free) weft_slurm_queue queue;
    WEFT_TRY(weft_slurm_queue_read(&queue));
    *undone = *left = 0;
    for (size_t i = 0; i < queue.jobs.count; i++) {
        const weft_slurm_job *job = &queue.jobs.items[i];
        if (job->pin != WEFT_PIN_EXCLUDED && job->pin != WEFT_PIN_REQUIRED)
            continue;
        if (job->pending && !weft_gate_close(job))
            ++*undone;
        else
            ++*left;
    }
    return WEFT_OK;
}
