#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/placing.h"
#include "fabric/distance.h"
#include "fabric/hostlist.h"
#include "plan/allocate.h"

static int read_request(weft_placing *placing, const weft_arguments *arguments) {
    long count = 0, seed = 1;
    WEFT_TRY(weft_option_integer(arguments, "nodes", 1, WEFT_MAX_HOSTS, &count));
    WEFT_TRY(weft_option_integer(arguments, "seed", 0, INT64_MAX, &seed));
    if (!count)
        return weft_fail(WEFT_ERR_INPUT, "say how many hosts the job needs, with --nodes");
    placing->request = (weft_host_request){.count = (int)count, .seed = seed};
    placing->partition = weft_option_text(arguments, "partition", NULL);
    WEFT_TRY(weft_class_find(weft_option_text(arguments, "class", "insensitive"),
                             &placing->request.class));
    return weft_allocation_policy_find(weft_option_text(arguments, "policy", "default"),
                                       &placing->policy);
}

int weft_placing_open(weft_placing *placing, const weft_arguments *arguments, const char *source,
                      bool from_slurm) {
    WEFT_TRY(read_request(placing, arguments));
    WEFT_TRY(weft_open_fabric(arguments, source, &placing->fabric));
    placing->allocator = weft_allocator_make(placing->fabric);
    const char *jobs = weft_option_text(arguments, "jobs", NULL);
    if (jobs)
        WEFT_TRY(weft_read_jobs(jobs, placing->fabric, placing->allocator));
    if (from_slurm)
        WEFT_TRY(weft_slurm_jobs(placing) ?: weft_slurm_idle(placing));
    WEFT_SCOPED weft_ints listed = {0};
    WEFT_TRY(weft_option_hosts(arguments, "free", placing->fabric, false, &listed));
    weft_allocator_keep_to(placing->allocator, listed.items, (int)listed.count, false);
    return WEFT_OK;
}

static void list_hosts(weft_placing *placing, int count) {
    size_t length;
    FILE *stream = open_memstream(&placing->list, &length);
    if (!stream)
        weft_panic("out of memory");
    weft_hostlist_write(stream, placing->fabric->host_names.items, placing->hosts, count);
    fclose(stream);
}

static int refuse(weft_placing *placing) {
    enum { SHOWN = 300 };
    const weft_fabric *fabric = placing->fabric;
    int count = 0, wanted = placing->request.count;
    for (int host = 0; host < fabric->hosts; host++) {
        if (weft_allocator_is_idle(placing->allocator, host))
            placing->hosts[count++] = host;
    }
    list_hosts(placing, count);
    if (count < wanted)
        weft_fail(WEFT_ERR_INPUT, "the job needs %d hosts", wanted);
    else
        weft_fail(WEFT_ERR_INPUT, "%s accepts no set of %d hosts%s", placing->policy->name, wanted,
                  fabric->components > 1 ? " in any one connected part of the network" : "");
    return weft_fail(WEFT_ERR_INPUT, "%s; %d of %d are free%s%.*s%s", weft_error_text(), count,
                     fabric->hosts, count ? ": " : "", SHOWN, placing->list,
                     strlen(placing->list) > SHOWN ? "..." : "");
}

int weft_placing_choose(weft_placing *placing, json_t *result) {
    const weft_fabric *fabric = placing->fabric;
    int count = placing->request.count, *hosts = placing->hosts = WEFT_NEW(int, fabric->hosts);
    if (!weft_allocate(placing->allocator, placing->policy, placing->request, hosts))
        return refuse(placing);
    list_hosts(placing, count);
    weft_distances distances = weft_adapter_distances(fabric, hosts, count);
    weft_put_text(result, "policy", placing->policy->name);
    weft_put_text(result, "hostlist", placing->list);
    weft_put_whole(result, "diameter", distances.diameter);
    weft_put_real(result, "aspl", distances.aspl);
    json_object_set_new(result, "hosts", weft_host_names(fabric, hosts, count));
    weft_put_assumptions(result, fabric);
    return WEFT_OK;
}

static int run(const weft_arguments *arguments, json_t *result) {
    static weft_placing placing;
    bool from_slurm = weft_option_given(arguments, "slurm");
    if (!from_slurm && !arguments->count)
        return weft_fail(WEFT_ERR_INPUT, "give a FABRIC, or --slurm");
    if (!from_slurm && weft_option_given(arguments, "partition"))
        return weft_fail(WEFT_ERR_INPUT, "--partition needs --slurm");
    WEFT_TRY(weft_placing_open(&placing, arguments, arguments->operands[0], from_slurm));
    return weft_placing_choose(&placing, result);
}

const weft_command weft_command_place = {
    .name = "place",
    .operands = "[FABRIC]",
    .summary = "Choose the hosts that a job should get",
    .details = WEFT_POLICY_HELP "\n\n" WEFT_FABRIC_HELP,
    .options =
        (const weft_option[]){
            WEFT_PLACING_OPTIONS,
            {"free", "HOSTLIST", "the hosts to choose from, or a file of them (all)"},
            {"jobs", "FILE", "the running jobs, each a line such as `h[0-3] sensitive`"},
            {"slurm", NULL, "ask Slurm for idle nodes, jobs and, with no FABRIC, the topology"},
            WEFT_FABRIC_OPTIONS,
            {0},
        },
    .run = run,
    .withheld = "hosts",
};
