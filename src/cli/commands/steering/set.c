#include "base/file.h"
#include "cli/commands/steering/visit.h"
#include "control/rule.h"

enum { CLASS_LETTERS = sizeof "class" - 1 };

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

// `rules` gets their source, a line break, and their text, to be freed.
static int read_change(const weft_arguments *arguments, char **rules, const char **class) {
    for (int i = 1; i < arguments->count; i++) {
        const char *word = arguments->operands[i];
        bool begins = begins_rule(arguments->operands, i);
        if (begins && !*class && strcspn(word, "= ") == CLASS_LETTERS &&
            !strncasecmp(word, "class", CLASS_LETTERS))
            *class = read_class(arguments, &i);
        else
            append(rules, begins ? ";" : " ", word);
    }
    const char *policy = weft_option_text(arguments, "policy", NULL);
    if (!policy)
        return WEFT_OK;
    if (*rules)
        return weft_fail(WEFT_ERR_INPUT, "give rules either as words or with --policy");
    WEFT_SCOPED char *text = NULL;
    WEFT_TRY(weft_read_text(policy, WEFT_POLICY_MEBIBYTES, &text));
    *rules = weft_format("%.*s\n%s\n", (int)strcspn(policy, "\n"), policy, text);
    return WEFT_OK;
}

// After a time-out nothing more can be asked, and hanging up undoes the change.
static int undo(weft_visit *visit, int failure) {
    WEFT_SCOPED char *reason = weft_copy_text(weft_error_text());
    if (weft_milliseconds_until(visit->deadline))
        weft_visit_ask(visit, "undo", "");
    return weft_fail(failure, "%s. The job goes on as it was", reason);
}

static int set(const weft_arguments *arguments, json_t *result) {
    WEFT_SCOPED char *rules = NULL;
    const char *class = NULL, *file = weft_option_text(arguments, "plugin", NULL);
    WEFT_TRY(read_change(arguments, &rules, &class));
    WEFT_SCOPED char *plugin = file ? realpath(file, NULL) : NULL;
    if (file && !plugin)
        return weft_fail(WEFT_ERR_INPUT, "cannot find the plug-in '%s': %m", file);
    if (!rules && !class && !plugin)
        return weft_fail(WEFT_ERR_INPUT, "there is nothing to change; try transport=tcp");

    WEFT_SCOPED_VISIT visit = {.arguments = arguments};
    WEFT_TRY(weft_visit_open(&visit, 0));
    uint64_t start = weft_now();
    // No rank uses a plug-in's modules before every rank has them.
    const char *steps[][2] = {{"claim", ""},     {"check", plugin}, {"add", plugin},
                              {"adopt", plugin}, {"apply", rules},  {"class", class},
                              {"await", ""},     {"keep", ""}};
    for (size_t i = 0; i < WEFT_COUNT(steps); i++) {
        int failure = steps[i][1] ? weft_visit_ask(&visit, steps[i][0], steps[i][1]) : WEFT_OK;
        if (failure)
            return undo(&visit, failure);
    }
    weft_members_copy(result, visit.job, "name ranks");
    json_object_set_new(result, "seconds", json_real((double)(weft_now() - start) / 1e9));
    return WEFT_OK;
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
