#include <stdio.h>

#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/steering/client.h"
#include "cli/commands/steering/link.h"
#include "cli/commands/steering/patience.h"
#include "cli/commands/steering/relay.h"
#include "cli/commands/steering/search.h"

enum { PATIENCE_SECONDS = 60, MOST_ROWS = 64 };

static json_t *describe_silent(const weft_client *client, int number) {
    const weft_client_rank *rank = &client->ranks[number];
    json_t *process = rank->process ? json_integer(rank->process) : NULL;
    return json_pack("{si ss? so? sb sb s[] s[] s[]}", "rank", number, "host", rank->host, "pid",
                     process, "answered", false, "stopped", rank->relay && rank->stopped, "choices",
                     "peers", "findings");
}

// A rank that is silent is part of the report. It is a failure if a whole host cannot be reached.
static int judge_silence(const weft_client *client) {
    WEFT_SCOPED char *silence = weft_client_silence(client);
    if (!silence)
        return WEFT_OK;
    fprintf(stderr, "weft status: %s\n", silence);
    for (size_t i = 0; i < client->relays.count; i++) {
        if (!client->relays.items[i].listed)
            return weft_relay_failure(&client->relays.items[i]);
    }
    return WEFT_OK;
}

static int status(const weft_arguments *arguments, json_t *result) {
    WEFT_SCOPED_CLIENT client = {.arguments = arguments};
    WEFT_TRY(weft_client_begin(&client, PATIENCE_SECONDS));
    long only = -1;
    WEFT_TRY(weft_option_integer(arguments, "rank", 0, client.size - 1, &only));
    weft_patience patience = weft_patience_to_look(0);
    patience.deadline = client.deadline;
    weft_client_ask_within(&client, WEFT_EVERY_RANK, "status", "", patience);
    json_t *comms = json_array(), *ranks = json_array();
    for (int i = 0; i < client.size; i++) {
        json_t *rank = json_array_get(client.answers, (size_t)i);
        json_array_extend(comms, json_object_get(rank, "communicators"));
        json_object_del(rank, "communicators");
        json_object_set_new(rank, "answered", json_true());
        if (only < 0 || i == only)
            json_array_append_new(ranks, json_is_object(rank) ? json_incref(rank)
                                                              : describe_silent(&client, i));
    }
    weft_members_copy(result, client.job, "name id");
    json_object_set_new(result, "communicators", comms);
    json_object_set_new(result, "ranks", ranks);
    return judge_silence(&client);
}

static void add_row(json_t *rows, json_t *row, const json_t *source, const char *keys) {
    json_array_append_new(rows, weft_members_copy(row, source, keys));
}

static json_t *size_range(const json_t *choice) {
    json_int_t least = weft_member_number(choice, "least");
    if (json_object_get(choice, "most"))
        return json_sprintf("%lld-%lld", least, weft_member_number(choice, "most"));
    return least ? json_sprintf("%lld and up", least) : json_string("any");
}

// Counts, for each distinct choice, the ranks, channels or communicators that have made it.
static void count_choices(json_t *counts, const json_t *user, const char *kind) {
    size_t index;
    json_t *choice;
    json_array_foreach (json_object_get(user, "choices"), index, choice) {
        WEFT_SCOPED char *key = json_dumps(choice, JSON_COMPACT);
        if (!json_object_get(counts, key))
            json_object_set_new(
                counts, key,
                json_pack("{sO so sO si ss sO}", "slot", json_object_get(choice, "slot"), "bytes",
                          size_range(choice), "module", json_object_get(choice, "module"), "users",
                          0, "of", kind, "rule", json_object_get(choice, "rule")));
        json_t *users = json_object_get(json_object_get(counts, key), "users");
        json_integer_set(users, json_integer_value(users) + 1);
    }
}

static void show_rows(const char *title, json_t *rows, size_t most) {
    size_t count = json_array_size(rows);
    while (json_array_size(rows) > most)
        json_array_remove(rows, json_array_size(rows) - 1);
    if (count) {
        printf("\n%s\n", title);
        weft_show_table(rows);
    }
    if (count > most)
        printf("and %zu more; see --rank and --json\n", count - most);
    json_decref(rows);
}

static json_t *values_of(json_t *object) {
    json_t *values = json_array(), *value;
    const char *key;
    json_object_foreach (object, key, value)
        json_array_append(values, value);
    json_decref(object);
    return values;
}

// Ranks that found the same rule share a row, with the timings of the last.
static void keep_finding(json_t *findings, json_t *timing) {
    json_auto_t *rows = json_array();
    add_row(rows, json_object(), timing, "seconds rival margin trials rule");
    json_object_set(findings, json_string_value(json_object_get(timing, "rule")),
                    json_array_get(rows, 0));
}

static void show(const json_t *result) {
    json_t *ranks = json_array(), *channels = json_array(), *comms = json_array();
    json_t *choices = json_object(), *findings = json_object(), *rank, *item;
    size_t index, inner;
    json_array_foreach (json_object_get(result, "ranks"), index, rank) {
        add_row(ranks, json_object(), rank,
                "rank host socket numa cache pid answered stopped class match wait phase refusal "
                "heap");
        count_choices(choices, rank, "ranks");
        json_array_foreach (json_object_get(rank, "peers"), inner, item) {
            add_row(channels,
                    json_pack("{sO sO}", "from", json_object_get(rank, "rank"), "to",
                              json_object_get(item, "rank")),
                    item,
                    "locality level protocol flow filter reliability transport messages bytes "
                    "preposted depth loss compressibility");
            count_choices(choices, item, "channels");
        }
        json_array_foreach (json_object_get(rank, "timings"), inner, item)
            keep_finding(findings, item);
    }
    json_array_foreach (json_object_get(result, "communicators"), index, item) {
        add_row(comms, json_object(), item, "leader size level domains class name phase");
        count_choices(choices, item, "communicators");
    }
    json_auto_t *job = json_pack("{sO sO}", "job", json_object_get(result, "name"), "id",
                                 json_object_get(result, "id"));
    weft_show(job, "");
    show_rows("Ranks", ranks, MOST_ROWS);
    show_rows("Channels, with the protocol and filter for their mean size of message", channels,
              MOST_ROWS);
    show_rows("Communicators", comms, MOST_ROWS);
    show_rows("Modules in use, and the rules that chose them", values_of(choices), SIZE_MAX);
    show_rows("What auto has found", values_of(findings), SIZE_MAX);
}

const weft_command weft_command_status = {
    .name = "status",
    .operands = "JOB",
    .summary = "Show which modules a running job uses, and the rules that chose them",
    .details = "JOB is a name or an id from `weft ps`. Ranks answer even while they compute.\n"
               "Those that do not, such as stopped ones, are named, and the others are shown.",
    .options =
        (const weft_option[]){{"rank", "R", "show that rank alone"}, WEFT_CLIENT_OPTIONS, {0}},
    .run = status,
    .show = show,
};
