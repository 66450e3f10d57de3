// Slurm keeps a job waiting for the nodes that it names, however long that takes. So the job is
// watched until it starts, and is freed of its list if the nodes go to another or time runs out.

#include "base/words.h"
#include "cli/commands/planner/placing.h"

enum { LONGEST_PAUSE = 2000000 }; // microseconds between questions to Slurm

static weft_placing placing;
static long job; // 0 until Slurm has accepted it

static void fall_back(json_t *result, const char *reason) {
    json_object_clear(result);
    weft_put_text(result, "placed_by", "slurm");
    weft_put_text(result, "reason", reason);
}

static int run_sbatch(char **operands, const char *list) {
    WEFT_SCOPED char *nodes = weft_format("%d", placing.request.count);
    WEFT_SCOPED char *comment =
        weft_format(WEFT_SLURM_COMMENT "%s", weft_job_classes[placing.request.class]);
    const char *pairs[][2] = {{"sbatch", "--parsable"},
                              {"--nodes", nodes},
                              {"--comment", comment},
                              {"--partition", placing.partition},
                              {"--nodelist", list}};
    WEFT_SCOPED weft_words words = {0};
    for (size_t i = 0; i < WEFT_COUNT(pairs); i++) {
        for (int half = 0; half < 2 && pairs[i][1]; half++)
            weft_words_add(&words, pairs[i][half]);
    }
    while (*operands)
        weft_words_add(&words, *operands++);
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
        usleep(pause);
    }
}

static bool asks_for_array(const char *word) {
    return !strncmp(word, "-a", 2) || !strncmp(word, "--array", 7);
}

static bool script_asks_for_array(const char *path) {
    WEFT_FREED_BY(weft_text_free) weft_text text;
    bool found = false, readable = !weft_text_open(&text, path);
    for (char *line; readable && (line = weft_text_line(&text));) {
        for (bool directive = !strncmp(line, "#SBATCH", 7); directive && line;)
            found |= asks_for_array(strsep(&line, " \t"));
    }
    return found;
}

// The tasks of an array would queue for the same hosts, and Slurm cannot free them of their list.
static int refuse_array(char **word) {
    bool array = getenv("SBATCH_ARRAY_INX");
    struct stat file;
    for (; *word && (stat(*word, &file) || !S_ISREG(file.st_mode)); word++)
        array |= asks_for_array(*word);
    if (array || (*word && script_asks_for_array(*word)))
        return weft_fail(WEFT_ERR_INPUT, "the tasks of an array each need their own hosts");
    return WEFT_OK;
}

static int submit(char **operands, double patience, json_t *result) {
    weft_put_text(result, "placed_by", "weft");
    if (!refuse_array(operands) && !weft_placing_choose(&placing, result)) {
        int failure = run_sbatch(operands, placing.list);
        if (!failure)
            return job ? watch(patience, result) : WEFT_OK;
        // Only a plain refusal of the nodes is tried again: after a time-out the job may exist.
        if (job || !strcasestr(weft_error_text(), "node"))
            return failure;
    }
    fall_back(result, weft_error_text());
    return run_sbatch(operands, NULL);
}

static int run(const weft_arguments *arguments, json_t *result) {
    double patience = 30;
    WEFT_TRY(weft_option_duration(arguments, "patience", &patience));
    WEFT_TRY(
        weft_placing_open(&placing, arguments, weft_option_text(arguments, "fabric", NULL), true));
    int failure = submit(arguments->operands, patience, result);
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
               "  weft submit --nodes 16 -- --time=30 job.sh\n\n" WEFT_POLICY_HELP,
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
