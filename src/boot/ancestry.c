#include "boot/ancestry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/base.h"
#include "base/setting.h"
#include "boot/agent.h"

// The mark is PID:NAMESPACE, the second being that of PMIx, or empty.
void weft_mark_as_rank(void) {
    WEFT_SCOPED char *mark = weft_format("%d:%s", getpid(), weft_setting("PMIX_NAMESPACE", ""));
    setenv(WEFT_RANK_MARK, mark, true);
}

// NULL unless another process has left a mark, and no PMI launcher has come since.
static const char *marked_namespace(void) {
    char *rest;
    long rank = strtol(weft_setting(WEFT_RANK_MARK, ""), &rest, 10);
    bool is_marked = *rest == ':' && rank != getpid();
    return is_marked && weft_inherited_pmi_socket() < 0 ? rest + 1 : NULL;
}

bool weft_is_under_inner_pmix(void) {
    const char *marked = marked_namespace(), *present = weft_setting("PMIX_NAMESPACE", NULL);
    return marked && present && strcmp(marked, present) != 0;
}

bool weft_descends_from_rank(void) {
    return marked_namespace() && !weft_is_under_inner_pmix();
}

// The first record of a file in /proc/PID that begins with `start`, to be freed; or NULL.
static char *find_record(pid_t process, const char *name, char separator, const char *start) {
    WEFT_SCOPED char *path = weft_format("/proc/%d/%s", process, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *record = NULL;
    bool found = false;
    for (size_t room = 0; !found && getdelim(&record, &room, separator, file) > 0;)
        found = strncmp(record, start, strlen(start)) == 0;
    fclose(file);
    if (found)
        return record;
    free(record);
    return NULL;
}

// A PMIx launcher is the nearest ancestor that was not itself started as a rank.
static pid_t find_pmix_launcher(void) {
    static const char parent_field[] = "PPid:";
    for (pid_t ancestor = getppid();;) {
        WEFT_SCOPED char *rank = find_record(ancestor, "environ", '\0', "PMIX_RANK=");
        WEFT_SCOPED char *parent =
            rank ? find_record(ancestor, "status", '\n', parent_field) : NULL;
        if (!parent)
            return ancestor;
        ancestor = (pid_t)strtol(parent + strlen(parent_field), NULL, 10);
    }
}

void weft_admit_fellow_ranks(int lifeline) {
    pid_t launcher = weft_socket_peer(lifeline);
    if (launcher <= 0 || launcher == getpid())
        launcher = find_pmix_launcher();
    prctl(PR_SET_PTRACER, (unsigned long)launcher);
}
