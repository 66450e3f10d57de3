#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/words.h"
#include "cli/command.h"
#include "cli/commands/planner/placing.h"
#include "cli/commands/slurm/listing.h"
#include "fabric/text.h"
#include "plan/allocate.h"

int weft_slurm_list(const char *const *command, weft_text *output) {
    WEFT_FREED_BY(weft_words_free) weft_words environment = {0};
    weft_words_inherit(&environment, "@(@(SINFO|SQUEUE)_*|SLURM_@(TIME_FORMAT|JSON|YAML)=*)");
    weft_words_add(&environment, weft_copy_text("SLURM_TIME_FORMAT=%s"));
    return weft_capture(command, environment.items, output);
}

// sinfo puts a star after the default partition. Of several that are wanted, the first counts.
static bool is_partition(const char *listed, const char *wanted) {
    size_t length = strcspn(listed, "*");
    if (!wanted)
        return listed[length];
    return strcspn(wanted, ",") == length && !memcmp(listed, wanted, length);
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
            weft_known_hosts(placing->fabric, name, &idle);
    }
    if (!exists)
        return weft_fail(WEFT_ERR_INPUT, "Slurm has no partition %.60s; name one with --partition",
                         placing->partition ?: "by default");
    weft_allocator_keep_to(placing->allocator, idle.items, (int)idle.count, false);
    return WEFT_OK;
}

int weft_slurm_jobs(weft_placing *placing) {
    json_auto_t *jobs = NULL;
    const char *options[] = {"--states=RUNNING,CONFIGURING,SUSPENDED", NULL};
    WEFT_TRY(weft_slurm_rows("squeue", "NodeList,Comment", options, &jobs));
    json_t *job;
    size_t index;
    json_array_foreach (jobs, index, job) {
        WEFT_SCOPED weft_ints held = {0};
        weft_known_hosts(placing->fabric, weft_field(job, "NodeList"), &held);
        weft_class class = weft_comment_class(weft_field(job, "Comment"), WEFT_INSENSITIVE);
        weft_allocator_take(placing->allocator, held.items, (int)held.count, class);
    }
    return WEFT_OK;
}
