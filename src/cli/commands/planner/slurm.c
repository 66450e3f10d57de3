#include "cli/commands/planner/slurm.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "base/words.h"

static int spawn_and_wait(const char *const *words, int output, int errors, int *status) {
    // A user's own defaults for sinfo and squeue would hide nodes and jobs.
    bool lists = weft_word_among(words[0], "sinfo|squeue");
    weft_words environment = {0};
    weft_words_inherit(&environment, lists ? "@(SINFO|SQUEUE)_*" : "");
    pid_t child;
    int failure =
        weft_start_program((char **)words, environment.items, (int[]){-1, output, errors}, &child);
    if (failure)
        weft_fail(failure, "cannot run Slurm's %s: %m", words[0]);
    weft_words_free(&environment);
    WEFT_TRY(failure);
    if (waitpid(child, status, 0) != child)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot wait for %s: %m", words[0]);
    return WEFT_OK;
}

static int read_back(int descriptor, const char *name, weft_text *text) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    int failure = weft_text_open(text, path);
    text->name = name;
    return failure;
}

static int run_into(const char *const *words, const int *files, weft_text *output,
                    weft_text *errors) {
    int status = 0;
    WEFT_TRY(spawn_and_wait(words, files[0], files[1], &status));
    WEFT_TRY(read_back(files[0], words[0], output));
    WEFT_TRY(read_back(files[1], words[0], errors));
    if (status)
        return weft_fail(WEFT_ERR_SYSTEM, "%s failed: %s", words[0], weft_trim(errors->data));
    fputs(errors->data, stderr);
    return WEFT_OK;
}

int weft_slurm_run(const char *const *words, weft_text *output) {
    weft_text errors = *output = (weft_text){0};
    int files[] = {memfd_create("output", MFD_CLOEXEC), memfd_create("errors", MFD_CLOEXEC)};
    if (files[0] < 0 || files[1] < 0)
        weft_panic("cannot hold the output of %s: %m", words[0]);
    int failure = run_into(words, files, output, &errors);
    weft_text_free(&errors);
    close(files[0]);
    close(files[1]);
    return failure;
}

int weft_slurm_fabric(const weft_fabric_options *options, weft_fabric **fabric) {
    WEFT_FREED_BY(weft_text_free) weft_text text = {0};
    WEFT_TRY(weft_slurm_run((const char *[]){"scontrol", "show", "topology", NULL}, &text));
    if (!strchr(text.data, '='))
        return weft_fail(WEFT_ERR_INPUT, "Slurm knows no topology; give a FABRIC as well");
    weft_fabric_options shown = {options->bandwidth, options->routes, &text};
    return weft_fabric_open(text.name, &shown, fabric);
}

// sinfo puts a star after the default partition.
static bool is_partition(const char *listed, const char *wanted) {
    size_t length = strcspn(listed, "*");
    return wanted ? strlen(wanted) == length && !memcmp(listed, wanted, length) : listed[length];
}

int weft_slurm_idle(const weft_fabric *fabric, const char *partition, bool *idle) {
    weft_text text;
    int failure = weft_slurm_run(
        (const char *[]){"sinfo", "--noheader", "--all", "--Node", "--format=%N %t %P", NULL},
        &text);
    bool exists = false;
    for (char *line; !failure && (line = weft_text_line(&text));) {
        const char *name = strsep(&line, " "), *state = strsep(&line, " ");
        if (!line || !is_partition(line, partition))
            continue;
        exists = true;
        int host; // a state with a sign after it is that of a node that cannot start a job now
        if (!strcmp(state, "idle") && !weft_fabric_host(fabric, name, &host))
            idle[host] = true;
    }
    weft_text_free(&text);
    if (!failure && !exists)
        return weft_fail(WEFT_ERR_INPUT, "Slurm has no partition %.60s; name one with --partition",
                         partition ? partition : "by default");
    return failure;
}

int weft_slurm_jobs(const weft_fabric *fabric, weft_allocator *allocator) {
    // A comment is any user's text, and may hold line ends. It is cut shorter than the word that
    // begins each line, so it cannot pass for a job.
    static const char sensitive[] = WEFT_SLURM_COMMENT "sensitive",
                      start[] = "job-that-holds-nodes";
    char format[64];
    snprintf(format, sizeof format, "--format=%s %%N %%%zuk", start, strlen(sensitive));
    WEFT_FREED_BY(weft_text_free) weft_text text = {0};
    WEFT_TRY(weft_slurm_run((const char *[]){"squeue", "--noheader", "--all",
                                             "--states=RUNNING,CONFIGURING", format, NULL},
                            &text));
    for (char *line; (line = weft_text_line(&text));) {
        const char *mark = strsep(&line, " "), *hosts = strsep(&line, " ");
        WEFT_SCOPED weft_chars names = {0};
        if (strcmp(mark, start) || !hosts || weft_hostlist_read(hosts, &names))
            continue;
        WEFT_SCOPED weft_ints known = {0};
        weft_each_name (name, names) {
            int host;
            if (!weft_fabric_host(fabric, name, &host))
                WEFT_PUSH(known, host);
        }
        weft_allocator_take(allocator, known.items, (int)known.count,
                            line && !strcmp(line, sensitive) ? WEFT_SENSITIVE : WEFT_INSENSITIVE);
    }
    return WEFT_OK;
}
