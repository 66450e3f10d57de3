// Slurm keeps a job waiting for the nodes that it names, however long that takes. So the job is
// watched until it starts, and is freed of its list if the nodes go to another or time runs out.
#include <sys/stat.h>

#include "cli/commands/planner/placing.h"
#include "cli/commands/planner/slurm.h"

enum { LONGEST_PAUSE = 2000000 }; // microseconds between questions to Slurm

typedef struct {
    const weft_arguments *arguments;
    weft_placing placing;
    const char *partition;
    double patience; // seconds
    long job;        // 0 until Slurm has accepted it
    json_t *result;
} submission;

static void fall_back(submission *state, const char *reason) {
    json_object_clear(state->result);
    weft_put_text(state->result, "placed_by", "slurm");
    weft_put_text(state->result, "reason", reason);
}

static int run_sbatch(submission *state, const char *list) {
    char nodes[16], comment[32];
    snprintf(nodes, sizeof nodes, "%d", state->placing.request.count);
    snprintf(comment, sizeof comment, WEFT_SLURM_COMMENT "%s",
             weft_class_names[state->placing.request.class]);
    const char *options[][2] = {{"--nodes", nodes},
                                {"--comment", comment},
                                {"--partition", state->partition},
                                {"--nodelist", list}};
    WEFT_ARRAY(const char *) words = {0};
    WEFT_PUSH(words, "sbatch");
    WEFT_PUSH(words, "--parsable");
    for (size_t i = 0; i < WEFT_COUNT(options); i++) {
        for (int half = 0; half < 2 && options[i][1]; half++)
            WEFT_PUSH(words, options[i][half]);
    }
    for (int i = 0; i <= state->arguments->count; i++) // with the final NULL
        WEFT_PUSH(words, state->arguments->operands[i]);
    weft_text output;
    int failure = weft_slurm_run(words.items, &output);
    for (char *line; output.rest && (line = weft_text_line(&output));)
        weft_scan_whole(strsep(&line, ";"), &state->job); // a cluster's name may follow
    weft_text_free(&output);
    free(words.items);
    return failure;
}

static int check_pending(const submission *state, bool *pending) {
    char job[32];
    snprintf(job, sizeof job, "--jobs=%ld", state->job);
    weft_text output;
    int failure = weft_slurm_run(
        (const char *[]){"squeue", "--noheader", "--states=PENDING", "--format=%i", job, NULL},
        &output);
    *pending = !failure && *weft_trim(output.data);
    weft_text_free(&output);
    return failure;
}

static int check_taken(const submission *state, bool *taken) {
    const weft_placing *placing = &state->placing;
    bool *idle = WEFT_NEW(bool, placing->fabric->hosts);
    int failure = weft_slurm_idle(placing->fabric, state->partition, idle);
    for (int i = 0; i < placing->request.count; i++)
        *taken |= !idle[placing->hosts[i]];
    free(idle);
    return failure;
}

static int drop_list(submission *state, const char *reason) {
    char job[32];
    snprintf(job, sizeof job, "JobId=%ld", state->job);
    weft_text output;
    int failure =
        weft_slurm_run((const char *[]){"scontrol", "update", job, "ReqNodeList=", NULL}, &output);
    weft_text_free(&output);
    if (!failure) {
        fall_back(state, reason);
        return WEFT_OK;
    }
    bool pending; // Slurm refuses the change if the job has just started
    WEFT_TRY(check_pending(state, &pending));
    return pending ? failure : WEFT_OK;
}

static int watch(submission *state) {
    uint64_t start = weft_now();
    for (int pause = 100000;; pause = WEFT_MIN(2 * pause, LONGEST_PAUSE)) {
        bool taken = false, pending; // asked in this order, so that the taker is not the job itself
        WEFT_TRY(check_taken(state, &taken));
        WEFT_TRY(check_pending(state, &pending));
        if (!pending)
            return WEFT_OK;
        if (taken)
            return drop_list(state, "the chosen hosts have been taken");
        if ((double)(weft_now() - start) * 1e-9 >= state->patience)
            return drop_list(state, "the job did not start in time on the chosen hosts");
        usleep(pause);
    }
}

static bool asks_for_array(const char *word) {
    return !strncmp(word, "-a", 2) || !strncmp(word, "--array", 7);
}

static bool script_asks_for_array(const char *path) {
    weft_text text;
    bool found = false, readable = !weft_text_open(&text, path);
    for (char *line; readable && (line = weft_text_line(&text));) {
        for (bool directive = !strncmp(line, "#SBATCH", 7); directive && line;)
            found |= asks_for_array(strsep(&line, " \t"));
    }
    weft_text_free(&text);
    return found;
}

// The tasks of an array would queue for the same hosts, and Slurm cannot free them of their list.
static int refuse_array(const weft_arguments *arguments) {
    bool array = getenv("SBATCH_ARRAY_INX");
    struct stat file;
    char **word = arguments->operands;
    for (; *word && (stat(*word, &file) || !S_ISREG(file.st_mode)); word++)
        array |= asks_for_array(*word);
    if (array || (*word && script_asks_for_array(*word)))
        return weft_fail(WEFT_ERR_INPUT, "the tasks of an array each need their own hosts");
    return WEFT_OK;
}

static int submit(submission *state) {
    weft_put_text(state->result, "placed_by", "weft");
    if (!refuse_array(state->arguments) && !weft_placing_choose(&state->placing, state->result)) {
        int failure = run_sbatch(state, state->placing.list);
        if (!failure)
            return state->job ? watch(state) : WEFT_OK;
        // Only a plain refusal of the nodes is tried again: after a time-out the job may exist.
        if (state->job || !strcasestr(weft_error_text(), "node"))
            return failure;
    }
    fall_back(state, weft_error_text());
    return run_sbatch(state, NULL);
}

static int run(const weft_arguments *arguments, json_t *result) {
    submission state = {arguments, .partition = weft_option_text(arguments, "partition", NULL),
                        .patience = 30, .result = result};
    WEFT_TRY(weft_option_duration(arguments, "patience", &state.patience));
    int failure = weft_placing_open(&state.placing, arguments,
                                    weft_option_text(arguments, "fabric", NULL), true);
    if (!failure)
        failure = submit(&state);
    if (state.job)
        weft_put_whole(result, "job", state.job);
    else if (failure)
        json_object_clear(result);
    weft_placing_free(&state.placing);
    return failure;
}

const weft_command weft_command_submit = {
    .name = "submit",
    .operands = "SCRIPT...",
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
    .runs_program = true,
    .run = run,
    .show = weft_placing_show,
};
