#include "base/words.h"
#include "cli/commands/planner/placing.h"

int weft_slurm_list(const char *const *command, weft_text *output) {
    WEFT_FREED_BY(weft_words_free) weft_words environment = {0};
    weft_words_inherit(&environment, "@(SINFO|SQUEUE)_*");
    return weft_capture(command, environment.items, output);
}

static void add_if_known(const weft_fabric *fabric, const char *name, weft_ints *hosts) {
    int host;
    if (!weft_fabric_host(fabric, name, &host))
        WEFT_PUSH(*hosts, host);
}

// sinfo puts a star after the default partition.
static bool is_partition(const char *listed, const char *wanted) {
    size_t length = strcspn(listed, "*");
    return wanted ? strlen(wanted) == length && !memcmp(listed, wanted, length) : listed[length];
}

int weft_slurm_idle(weft_placing *placing) {
    const char *command[] = {"sinfo", "--noheader", "--all", "--Node", "--format=%N %t %P", NULL};
    weft_text text;
    WEFT_TRY(weft_slurm_list(command, &text));
    WEFT_SCOPED weft_ints idle = {0};
    bool exists = false;
    for (char *line; (line = weft_text_line(&text));) {
        const char *name = strsep(&line, " "), *state = strsep(&line, " ");
        if (!line || !is_partition(line, placing->partition))
            continue;
        exists = true;
        if (!strcmp(state, "idle")) // with a sign after that, the node cannot start a job now
            add_if_known(placing->fabric, name, &idle);
    }
    if (!exists)
        return weft_fail(WEFT_ERR_INPUT, "Slurm has no partition %.60s; name one with --partition",
                         placing->partition ?: "by default");
    weft_allocator_keep_to(placing->allocator, idle.items, (int)idle.count, false);
    return WEFT_OK;
}

int weft_slurm_jobs(weft_placing *placing) {
    // A comment is any user's text, and may hold line ends. It is cut shorter than the word that
    // begins each line, so it cannot pass for a job.
    static const char sensitive[] = WEFT_SLURM_COMMENT "sensitive",
                      start[] = "job-that-holds-nodes";
    WEFT_SCOPED char *format = weft_format("--format=%s %%N %%%zuk", start, strlen(sensitive));
    const char *command[] = {"squeue", "--noheader", "--all", "--states=RUNNING,CONFIGURING",
                             format,   NULL};
    weft_text text;
    WEFT_TRY(weft_slurm_list(command, &text));
    for (char *line; (line = weft_text_line(&text));) {
        const char *mark = strsep(&line, " "), *hosts = strsep(&line, " ");
        weft_class class = line && !strcmp(line, sensitive) ? WEFT_SENSITIVE : WEFT_INSENSITIVE;
        WEFT_SCOPED weft_chars names = {0};
        if (strcmp(mark, start) || !hosts || weft_hostlist_read(hosts, &names))
            continue;
        WEFT_SCOPED weft_ints held = {0};
        weft_each_name (name, names)
            add_if_known(placing->fabric, name, &held);
        weft_allocator_take(placing->allocator, held.items, (int)held.count, class);
    }
    return WEFT_OK;
}
