#include "base/file.h"
#include "cli/commands/steering/visit.h"
#include "control/rule.h"

enum { CLASS_LETTERS = sizeof "class" - 1 };

// Each member is NULL or to be freed.
typedef struct {
    char *rules; // their source, a line break, and their text
    char *class, *plugin;
} change;

// A rule may be one word or several: `protocol=eager`, or `protocol = eager when ranks = 2`.
static bool begins_rule(char *const *words, int index) {
    size_t name = strcspn(words[index], "=<>! ");
    const char *rest = words[index] + name + strspn(words[index] + name, " ");
    if (!*rest && words[index + 1])
        rest = words[index + 1];
    return name && *rest == '=' && strcasecmp(words[index - 1], "when") &&
           strcasecmp(words[index - 1], "and");
}

static void append(char **text, const char *joint, const char *word) {
    char *longer = weft_format("%s%s%s", *text ?: "weft set\n", *text ? joint : "", word);
    free(*text);
    *text = longer;
}

// Like a rule, `class=NAME` may be spread over several words. This moves on to the last of them.
static const char *read_class(const weft_arguments *arguments, int *index) {
    const char *rest = arguments->operands[*index] + CLASS_LETTERS;
    while (!*(rest += strspn(rest, "= ")) && *index + 1 < arguments->count)
        rest = arguments->operands[++*index];
    return rest;
}

static int read_change(const weft_arguments *arguments, change *wanted) {
    for (int i = 1; i < arguments->count; i++) {
        const char *word = arguments->operands[i];
        bool begins = begins_rule(arguments->operands, i);
        if (begins && !wanted->class && strcspn(word, "= ") == CLASS_LETTERS &&
            !strncasecmp(word, "class", CLASS_LETTERS))
            wanted->class = weft_copy_text(read_class(arguments, &i));
        else
            append(&wanted->rules, begins ? ";" : " ", word);
    }
    const char *policy = weft_option_text(arguments, "policy", NULL);
    const char *plugin = weft_option_text(arguments, "plugin", NULL);
    if (policy && wanted->rules)
        return weft_fail(WEFT_ERR_INPUT, "give rules either as words or with --policy");
    if (policy) {
        char *text;
        WEFT_TRY(weft_read_text(policy, WEFT_POLICY_MEBIBYTES, &text));
        wanted->rules = weft_format("%.*s\n%s\n", (int)strcspn(policy, "\n"), policy, text);
        free(text);
    }
    if (plugin && !(wanted->plugin = realpath(plugin, NULL)))
        return weft_fail(WEFT_ERR_INPUT, "cannot find the plug-in '%s': %m", plugin);
    if (!wanted->rules && !wanted->class && !wanted->plugin)
        return weft_fail(WEFT_ERR_INPUT, "there is nothing to change; try transport=tcp");
    return WEFT_OK;
}

// No rank uses a plug-in's modules before every rank has them.
static int apply(weft_visit *visit, const change *wanted) {
    const struct {
        const char *verb, *argument;
    } steps[] = {{"claim", ""},
                 {"check", wanted->plugin},
                 {"add", wanted->plugin},
                 {"adopt", wanted->plugin},
                 {"apply", wanted->rules},
                 {"class", wanted->class},
                 {"await", ""},
                 {"keep", ""}};
    for (size_t i = 0; i < WEFT_COUNT(steps); i++) {
        if (steps[i].argument)
            WEFT_TRY(weft_visit_ask(visit, steps[i].verb, steps[i].argument, NULL));
    }
    return WEFT_OK;
}

// After a time-out nothing more can be asked, and hanging up undoes the change.
static int apply_or_undo(weft_visit *visit, const change *wanted) {
    int failure = apply(visit, wanted);
    if (!failure)
        return WEFT_OK;
    char *reason = weft_copy_text(weft_error_text());
    if (!visit->deadline || weft_now() < visit->deadline)
        weft_visit_ask(visit, "undo", "", NULL);
    weft_fail(failure, "%s. The job goes on as it was", reason);
    free(reason);
    return failure;
}

static int set(const weft_arguments *arguments, json_t *result) {
    change wanted = {0};
    weft_visit visit = {0};
    int failure = read_change(arguments, &wanted) ?: weft_visit_open(arguments, 0, &visit);
    uint64_t start = weft_now();
    failure = failure ?: apply_or_undo(&visit, &wanted);
    if (!failure) {
        json_object_set(result, "name", json_object_get(visit.job, "name"));
        json_object_set(result, "ranks", json_object_get(visit.job, "ranks"));
        json_object_set_new(result, "seconds", json_real((double)(weft_now() - start) / 1e9));
    }
    weft_visit_close(&visit);
    free(wanted.rules);
    free(wanted.class);
    free(wanted.plugin);
    return failure;
}

const weft_command weft_command_set = {
    .name = "set",
    .operands = "JOB [SLOT=MODULE...]",
    .summary = "Change the modules of a running job",
    .details =
        "Each change is a rule that overrides the policy, such as transport=tcp or\n"
        "'filter=compress when bytes > 4K'. SLOT=default takes it back, and class=NAME sets the\n"
        "class of service. The command returns once the change is in force, for which every rank\n"
        "must make an MPI call. If any rank refuses, or the command is interrupted, it is undone.",
    .options = (const weft_option[]){{"policy", "FILE", "take the rules from a file"},
                                     {"plugin", "FILE", "load a plug-in first"},
                                     WEFT_VISIT_OPTIONS,
                                     {0}},
    .run = set,
};
