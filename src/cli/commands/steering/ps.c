#include "cli/commands/steering/visit.h"

enum { PATIENCE_SECONDS = 30 };

static int list(const weft_arguments *arguments, json_t *result) {
    WEFT_SCOPED_VISIT visit = {.arguments = arguments};
    WEFT_TRY(weft_visit_search(&visit, PATIENCE_SECONDS, NULL));
    json_t *jobs = json_array(), *hello;
    const char *id;
    json_object_foreach (visit.jobs, id, hello)
        json_array_append_new(jobs, weft_members_copy(json_object(), hello,
                                                      "name id ranks seconds program host pid"));
    json_object_set_new(result, "jobs", jobs);
    return WEFT_OK;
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
