// `weft set`: the client's side of a change (control/command/order.h).

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/commands/steering/client.h"
#include "cli/commands/steering/patience.h"
#include "cli/commands/steering/relay.h"
#include "cli/commands/steering/search.h"
#include "control/policy/rule.h"

enum { CLASS_LETTERS = sizeof "class" - 1 };

// Waits that go on past the time-out, since the command has to say what happened.
static const double TELL_SECONDS = 2;     // for ranks to confirm a verdict
static const double VERDICT_SECONDS = 10; // to learn it through a new login
static const double REVERT_SECONDS = 10;  // for a refused change to be taken back

typedef struct {
    weft_client client;
    char token[17];
    bool claimed;       // rank 0 has opened the change
    bool plugin_loaded; // perhaps, on some ranks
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

static void append(weft_chars *text, const char *joint, const char *word) {
    if (!text->count)
        joint = "weft set\n";
    WEFT_EXTEND(*text, joint, strlen(joint));
    WEFT_EXTEND(*text, word, strlen(word));
}

// Like a rule, `class=NAME` may be spread over several words. This moves on to the last of them.
static const char *read_class(const weft_arguments *arguments, int *index) {
    const char *rest = arguments->operands[*index] + CLASS_LETTERS;
    for (;;) {
        rest += strspn(rest, "= ");
        if (*rest || *index + 1 == arguments->count)
            return rest;
        *index += 1;
        rest = arguments->operands[*index];
    }
}

// `rules` gets their source, a line break, and their text, to be freed.
static int read_change(const weft_arguments *arguments, char **rules, const char **class) {
    weft_chars words = {0};
    for (int i = 1; i < arguments->count; i++) {
        const char *word = arguments->operands[i];
        bool begins = begins_rule(arguments->operands, i);
        bool names_class =
            strcspn(word, "= ") == CLASS_LETTERS && !strncasecmp(word, "class", CLASS_LETTERS);
        if (begins && names_class && !*class)
            *class = read_class(arguments, &i);
        else
            append(&words, begins ? ";" : " ", word);
    }
    if (words.count)
        WEFT_PUSH(words, '\0');
    *rules = words.items;
    if (words.count > WEFT_POLICY_MEBIBYTES << 20)
        return weft_fail(WEFT_ERR_INPUT, "the rules are longer than %d MiB", WEFT_POLICY_MEBIBYTES);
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

static int ask_rank_0(change *made, const char *verb, weft_patience patience) {
    return weft_client_ask_within(&made->client, 0, verb, made->token, patience);
}

static const json_t *answer_of_rank_0(const change *made) {
    return json_array_get(made->client.answers, 0);
}

// Brings the change into force on every rank, where it then waits for its verdict.
static int prepare(change *made, const char *plugin, const char *rules, const char *class) {
    weft_client *client = &made->client;
    client->step = "to end another `weft set`";
    int failure = ask_rank_0(made, "claim", weft_client_patience(client));
    if (failure && client->ranks[0].relay && !client->ranks[0].stopped)
        return weft_fail(failure, "%s; another `weft set` may be under way", weft_error_text());
    WEFT_TRY(failure);
    made->claimed = true;
    WEFT_SCOPED char *numbers =
        weft_format("%lld %lld", weft_member_number(answer_of_rank_0(made), "number"),
                    weft_member_number(answer_of_rank_0(made), "kept"));
    // No rank uses a plug-in's modules before every rank has them.
    const char *steps[][2] = {{"begin", numbers}, {"check", plugin}, {"add", plugin},
                              {"adopt", plugin},  {"apply", rules},  {"class", class},
                              {"await", ""},      {"promise", ""}};
    client->step = "to make an MPI call";
    for (size_t i = 0; i < WEFT_COUNT(steps); i++) {
        if (!steps[i][1])
            continue;
        made->plugin_loaded |= !strcmp(steps[i][0], "add");
        WEFT_TRY(weft_client_ask(client, steps[i][0], steps[i][1]));
    }
    return weft_interrupted ? weft_fail(WEFT_ERR_OTHER, "interrupted") : WEFT_OK;
}

// Has rank 0 end the change if it is still open, and tell all ranks. The connection that has not
// answered is left behind.
static int resolve(change *made) {
    weft_patience patience = {.deadline = weft_deadline(VERDICT_SECONDS)};
    weft_interrupted = 0;
    WEFT_TRY(weft_client_reconnect(&made->client, 0, patience));
    return ask_rank_0(made, "resolve", patience);
}

// Ranks that miss the verdict get it from rank 0. Says whether all have confirmed it.
static bool announce(change *made, const char *verdict) {
    weft_interrupted = 0;
    if (weft_client_ask_within(&made->client, WEFT_EVERY_RANK, verdict, "",
                               weft_patience_for(TELL_SECONDS)))
        return false;
    ask_rank_0(made, "done", weft_patience_for(0));
    return true;
}

// For a change that can no longer be kept, because of `failure`.
static int undo(change *made, int failure) {
    WEFT_SCOPED char *reason = weft_copy_text(weft_error_text());
    weft_client *client = &made->client;
    bool in_a_hurry = weft_interrupted || !weft_milliseconds_until(client->deadline);
    bool back = !made->claimed;
    client->step = NULL;
    if (made->claimed && announce(made, "undo")) {
        weft_patience patience = weft_patience_for(in_a_hurry ? TELL_SECONDS / 2 : REVERT_SECONDS);
        back = !weft_client_ask_within(client, WEFT_EVERY_RANK, "revert", "", patience);
    } else if (made->claimed && json_is_null(answer_of_rank_0(made)) && !client->ranks[0].stopped) {
        resolve(made);
    }
    return weft_fail(failure, "%s. The job goes on as it was%s%s", reason,
                     back ? ""
                          : ": ranks that had begun the change undo it in their next MPI calls",
                     made->plugin_loaded ? ". The plug-in stays loaded, but unused" : "");
}

static int commit(change *made) {
    weft_client *client = &made->client;
    client->step = NULL;
    weft_patience patience =
        weft_patience_for(client->deadline ? TELL_SECONDS : WEFT_LOGIN_SECONDS);
    patience.deadline = WEFT_MAX(patience.deadline, client->deadline);
    int failure = ask_rank_0(made, "commit", patience);
    WEFT_SCOPED char *reason =
        weft_copy_text(failure ? weft_error_text() : "rank 0 lost its connection to this command");
    if (failure && resolve(made))
        return weft_fail(WEFT_ERR_OTHER,
                         "cannot tell whether the change was kept, which rank 0 decides: %s. All "
                         "ranks keep it or all undo it; `weft status` will show which",
                         weft_error_text());
    if (!json_is_true(json_object_get(answer_of_rank_0(made), "committed")))
        return undo(made, weft_fail(WEFT_ERR_OTHER, "%s", reason));
    announce(made, "keep");
    return WEFT_OK;
}

static int change_job(change *made, const char *plugin, const char *rules, const char *class,
                      json_t *result) {
    uint64_t token;
    if (getentropy(&token, sizeof token))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot draw a random number: %m");
    snprintf(made->token, sizeof made->token, "%016" PRIx64, token);
    weft_catch_interrupts();
    int failure = weft_client_open(&made->client, 0);
    if (failure)
        return failure == WEFT_ERR_INPUT ? failure : undo(made, failure);
    uint64_t start = weft_now();
    failure = prepare(made, plugin, rules, class);
    if (failure)
        return undo(made, failure);
    WEFT_TRY(commit(made));
    weft_members_copy(result, made->client.job, "name ranks");
    json_object_set_new(result, "seconds", json_real((double)(weft_now() - start) / 1e9));
    return WEFT_OK;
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

    change made = {.client.arguments = arguments};
    int failure = change_job(&made, plugin, rules, class, result);
    weft_client_close(&made.client);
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
                                     WEFT_CLIENT_OPTIONS,
                                     {0}},
    .run = set,
};
