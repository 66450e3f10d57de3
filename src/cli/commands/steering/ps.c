#include "cli/commands/steering/visit.h"

static int list(const weft_arguments *arguments, json_t *result) {
    static const char *const keys[] = {"name", "id", "ranks", "seconds", "program", "host", "pid"};
    json_t *found = json_array(), *jobs = json_array(), *hello;
    size_t index;
    int failure = weft_jobs_list(arguments, found);
    json_array_foreach (found, index, hello) {
        json_t *job = json_object();
        for (size_t i = 0; i < WEFT_COUNT(keys); i++)
            json_object_set(job, keys[i], json_object_get(hello, keys[i]));
        json_array_append_new(jobs, job);
    }
    if (!failure)
        json_object_set(result, "jobs", jobs);
    json_decref(found);
    json_decref(jobs);
    return failure;
}

static void show(const json_t *result) {
    const json_t *jobs = json_object_get(result, "jobs");
    if (json_array_size(jobs))
        weft_show_table(jobs);
    else
        puts("You have no running jobs here.");
}

const weft_command weft_command_ps = {
    .name = "ps",
    .summary = "List your running jobs",
    .details =
        "Lists those with a rank, or their mpiexec, on this host. A job is named by WEFT_JOB,\n"
        "or else after its program. `host` and `pid` are those of one of its ranks.",
    .options = (const weft_option[]){WEFT_VISIT_OPTIONS, {0}},
    .run = list,
    .show = show,
};
