#include <stdio.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/commands/steering/client.h"
#include "cli/commands/steering/search.h"

enum { PATIENCE_SECONDS = 30 };

static int list(const weft_arguments *arguments, json_t *result) {
    WEFT_FREED_BY(weft_search_clear) weft_search search = {0};
    weft_allow_descriptors();
    WEFT_TRY(weft_client_deadline(arguments, PATIENCE_SECONDS, &search.deadline));
    WEFT_TRY(weft_search_run(&search, weft_option_text(arguments, "host", NULL)));
    json_t *jobs = json_array(), *hello;
    const char *id;
    json_object_foreach (search.jobs, id, hello) {
        json_t *job = json_pack("{ss}", "name", "");
        weft_members_copy(job, hello, "name id ranks seconds program host pid");
        json_t *silent = json_object_get(hello, "silent");
        bool answered = json_object_get(hello, "name") && !json_array_size(silent);
        json_object_set_new(job, "answered", json_boolean(answered));
        json_object_set(job, "silent", silent);
        json_array_append_new(jobs, job);
    }
    json_object_set_new(result, "jobs", jobs);
    return WEFT_OK;
}

static void show(const json_t *result) {
    const json_t *jobs = json_object_get(result, "jobs");
    if (json_array_size(jobs))
        weft_show_table(jobs);
    else
        puts("You have no running jobs here.");
    size_t index, inner;
    json_t *job, *rank;
    json_array_foreach (jobs, index, job) {
        json_array_foreach (json_object_get(job, "silent"), inner, rank)
            printf("Job %s: rank %lld does not answer, and may be stopped.\n",
                   weft_member_text(job, "id"), json_integer_value(rank));
    }
}

const weft_command weft_command_ps = {
    .name = "ps",
    .summary = "List your running jobs",
    .details =
        "Lists those with a rank, or their mpiexec, on this host. A job is named by WEFT_JOB,\n"
        "or else after its program. `host` and `pid` are those of one of its ranks.\n"
        "`silent` lists the ranks on that host that do not answer.",
    .options = (const weft_option[]){WEFT_CLIENT_OPTIONS, {0}},
    .run = list,
    .show = show,
};
