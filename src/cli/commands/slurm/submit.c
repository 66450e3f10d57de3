// Slurm keeps a job waiting for the nodes that it names, however long that takes. So the job is
// watched until it starts, and is freed of its list if the nodes go to another or time runs out.

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/words.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/placing.h"
#include "cli/commands/slurm/listing.h"
#include "cli/commands/slurm/sbatch.h"
#include "fabric/fabric.h"
#include "fabric/text.h"
#include "plan/allocate.h"

enum { LONGEST_PAUSE = 2000000 }; // microseconds between questions to Slurm

static weft_placing placing;
static weft_sbatch sbatch;
static long job; // 0 until Slurm has accepted it

static void fall_back(json_t *result, const char *reason) {
    json_object_clear(result);
    weft_put_text(result, "placed_by", "slurm");
    weft_put_text(result, "reason", reason);
}

// The class is the first word of the comment, unless the user's own comment gives it already.
static char *comment_option(void) {
    const char *own = weft_field(sbatch.options, "comment");
    weft_class class = placing.request.class;
    bool stated = weft_comment_gives_class(own) && weft_comment_class(own, class) == class;
    if (stated)
        return weft_format("--comment=%s", own);
    return weft_format("--comment=" WEFT_SLURM_COMMENT "%s%s%s", weft_job_classes[class],
                       *own ? " " : "", own);
}

// Options that were given to `weft submit` itself are passed on; the others hold as they are.
static int run_sbatch(const weft_arguments *arguments, const char *list) {
    WEFT_SCOPED char *comment = comment_option();
    const char *pairs[][2] = {{"sbatch", "--parsable"},
                              {"--nodes", weft_option_text(arguments, "nodes", NULL)},
                              {"--partition", weft_option_text(arguments, "partition", NULL)},
                              {"--nodelist", list}};
    WEFT_SCOPED weft_words words = {0};
    for (size_t i = 0; i < WEFT_COUNT(pairs); i++) {
        for (int half = 0; half < 2 && pairs[i][1]; half++)
            weft_words_add(&words, pairs[i][half]);
    }
    for (int i = 0; i <= arguments->count; i++) {
        if (i == sbatch.end)
            weft_words_add(&words, comment);
        if (i < arguments->count)
            weft_words_add(&words, arguments->operands[i]);
    }
    if (sbatch.script >= 0)
        lseek(sbatch.script, 0, SEEK_SET);
    weft_text output;
    int failure = weft_capture((const char **)words.items, environ, &output);
    for (char *line; (line = weft_text_line(&output));)
        weft_scan_whole(strsep(&line, ";"), &job); // a cluster's name may follow
    return failure;
}

static int check_pending(bool *pending) {
    WEFT_SCOPED char *which = weft_format("--jobs=%ld", job);
    const char *command[] = {"squeue",      "--noheader", "--states=PENDING",
                             "--format=%i", which,        NULL};
    weft_text output;
    WEFT_TRY(weft_slurm_list(command, &output));
    *pending = *weft_trim(output.data);
    return WEFT_OK;
}

static int drop_list(json_t *result, const char *reason) {
    WEFT_SCOPED char *which = weft_format("JobId=%ld", job);
    const char *command[] = {"scontrol", "update", which, "ReqNodeList=", NULL};
    int failure = weft_capture(command, environ, &(weft_text){0});
    bool pending = true;
    if (failure) // as it is if the job has just started
        WEFT_TRY(check_pending(&pending));
    else
        fall_back(result, reason);
    return pending ? failure : WEFT_OK;
}

static int watch(double patience, json_t *result) {
    uint64_t deadline = weft_deadline(patience);
    sigset_t stops = weft_block_stop_signals();
    for (int pause = 100000;; pause = WEFT_MIN(2 * pause, LONGEST_PAUSE)) {
        bool pending; // asked in this order, so that the taker of a host is not the job itself
        WEFT_TRY(weft_slurm_idle(&placing));
        WEFT_TRY(check_pending(&pending));
        if (!pending)
            return WEFT_OK;
        for (int i = 0; i < placing.request.count; i++) {
            if (!weft_allocator_is_idle(placing.allocator, placing.hosts[i]))
                return drop_list(result, "the chosen hosts have been taken");
        }
        if (weft_now() >= deadline)
            return drop_list(result, "the job did not start in time on the chosen hosts");
        if (weft_pause_unless_stopped(&stops, pause / 1e6))
            return drop_list(result, "the wait was interrupted");
    }
}

// The tasks of an array would queue for the same hosts, and the others say where they run.
static int check_placeable(void) {
    static const char *const reasons[][2] = {
        {"array", "the tasks of an array each need their own hosts"},
        {"nodelist", "the job names its own hosts"},
        {"nodefile", "the job names its own hosts"},
        {"reservation", "the job runs in a reservation"},
        {"clusters", "the job names its cluster"},
    };
    for (size_t i = 0; i < WEFT_COUNT(reasons); i++) {
        if (*weft_field(sbatch.options, reasons[i][0]))
            return weft_fail(WEFT_ERR_INPUT, "%s", reasons[i][1]);
    }
    if (sbatch.heterogeneous)
        return weft_fail(WEFT_ERR_INPUT, "the job is heterogeneous");
    return WEFT_OK;
}

static int keep_to_suitable_hosts(void) {
    json_auto_t *nodes = NULL;
    WEFT_TRY(weft_slurm_rows("sinfo", "NodeList,Features,Gres", (const char *[]){"--Node", NULL},
                             &nodes));
    const char *constraint = weft_field(sbatch.options, "constraint");
    WEFT_SCOPED weft_ints excluded = {0}, suitable = {0};
    WEFT_SCOPED bool *is_excluded = WEFT_NEW(bool, placing.fabric->hosts);
    weft_known_hosts(placing.fabric, weft_field(sbatch.options, "exclude"), &excluded);
    for (size_t i = 0; i < excluded.count; i++)
        is_excluded[excluded.items[i]] = true;
    WEFT_SCOPED char *resources = weft_format("gres:%s", weft_field(sbatch.options, "gres"));
    bool any_features = !weft_constraint_is_plain(constraint);
    bool any_resources = weft_word_among(resources, "gres:|gres:none");
    json_t *node;
    size_t index;
    json_array_foreach (nodes, index, node) {
        int host;
        if (weft_fabric_host(placing.fabric, weft_field(node, "NodeList"), &host) ||
            is_excluded[host])
            continue;
        if ((any_features || weft_meets_constraint(weft_field(node, "Features"), constraint)) &&
            (any_resources || weft_meets_resources(weft_field(node, "Gres"), resources, 1)))
            WEFT_PUSH(suitable, host);
    }
    weft_allocator_keep_to(placing.allocator, suitable.items, (int)suitable.count, false);
    return WEFT_OK;
}

static int submit(const weft_arguments *arguments, double patience, json_t *result) {
    weft_put_text(result, "placed_by", "weft");
    WEFT_TRY(keep_to_suitable_hosts());
    if (!check_placeable() && !weft_placing_choose(&placing, result)) {
        int failure = run_sbatch(arguments, placing.list);
        if (!failure)
            return job ? watch(patience, result) : WEFT_OK;
        // Only a plain refusal of the nodes is tried again: after a time-out the job may exist.
        if (job || !strcasestr(weft_error_text(), "node"))
            return failure;
    }
    fall_back(result, weft_error_text());
    return run_sbatch(arguments, NULL);
}

// Gives the request an option as sbatch will see it: up to any of `ends`, as of a range of sizes.
static void adopt(json_t *options, const char *name, const char *ends) {
    const char *value = weft_field(sbatch.options, name);
    bool on_command_line = json_object_get(sbatch.given, name);
    if (*value && (on_command_line || !json_object_get(options, name)))
        json_object_set_new(options, name, json_stringn_nocheck(value, strcspn(value, ends)));
}

static int open_request(const weft_arguments *arguments) {
    static weft_arguments request;
    request = *arguments;
    request.options = json_copy(arguments->options);
    adopt(request.options, "nodes", "-,");
    adopt(request.options, "partition", "");
    const char *comment = weft_field(sbatch.options, "comment");
    if (!weft_option_given(&request, "class"))
        weft_put_text(request.options, "class",
                      weft_job_classes[weft_comment_class(comment, WEFT_INSENSITIVE)]);
    return weft_placing_open(&placing, &request, weft_option_text(arguments, "fabric", NULL), true);
}

static int run(const weft_arguments *arguments, json_t *result) {
    double patience = 30;
    WEFT_TRY(weft_option_duration(arguments, "patience", &patience));
    WEFT_TRY(weft_sbatch_read(arguments->operands, &sbatch));
    WEFT_TRY(open_request(arguments));
    int failure = submit(arguments, patience, result);
    if (job)
        weft_put_whole(result, "job", job);
    else if (failure)
        json_object_clear(result);
    return failure;
}

const weft_command weft_command_submit = {
    .name = "submit",
    .operands = "SCRIPT [ARGUMENT...]",
    .summary = "Submit a job to Slurm on the hosts that `weft place --slurm` chooses",
    .details = "The script and its arguments go to sbatch. Put options for sbatch after `--`:\n"
               "  weft submit --nodes 16 -- --time=30 job.sh\n"
               "They and the script's #SBATCH lines hold, and may give the nodes and "
               "partition.\n\n" WEFT_POLICY_HELP,
    .options =
        (const weft_option[]){
            WEFT_PLACING_OPTIONS,
            {"fabric", "FABRIC", "the network (Slurm's topology)"},
            {"patience", "TIME", "for the job to start, before Slurm may choose instead (30s)"},
            {0},
        },
    .run = run,
    .withheld = "hosts",
};
