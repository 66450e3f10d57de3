#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "boot/proxy.h"
#include "cli/command.h"
#include "cli/commands/steering/client.h"
#include "cli/commands/steering/move_request.h"
#include "cli/commands/steering/search.h"
#include "launch/install.h"

static const char *host_of(const weft_client *client, size_t rank) {
    return weft_member_text(json_array_get(client->answers, rank), "host");
}

int weft_moves_open(weft_client *client) {
    WEFT_TRY(weft_client_open(client, WEFT_MOVE_SECONDS));
    return weft_client_ask(client, "status", "");
}

static int ask_proxy(weft_client *client, json_t *ranks, const char *host, json_t **outcome) {
    double timeout = WEFT_MOVE_SECONDS;
    WEFT_TRY(weft_option_number(client->arguments, "timeout", 0.001, 1e9, &timeout));
    if (json_array_size(ranks) > WEFT_MOST_MOVERS)
        return weft_fail(WEFT_ERR_INPUT, "at most %d ranks move at once", WEFT_MOST_MOVERS);
    json_auto_t *request = json_pack("{sO ss sb}", "ranks", ranks, "host", host, "force",
                                     weft_option_given(client->arguments, "force"));
    return request ? weft_move_request(client, request, timeout, outcome)
                   : weft_fail(WEFT_ERR_INPUT, "the host's name is not UTF-8");
}

// Ranks that are on the host already are left out.
int weft_moves_make(weft_client *client, const bool *chosen, const char *host, json_t *result) {
    json_auto_t *ranks = json_array(), *outcome = NULL;
    for (size_t rank = 0; rank < json_array_size(client->answers); rank++)
        if (chosen[rank] && strcmp(host_of(client, rank), host))
            json_array_append_new(ranks, json_integer((json_int_t)rank));
    if (json_array_size(ranks))
        WEFT_TRY(ask_proxy(client, ranks, host, &outcome));
    double pause = json_number_value(json_object_get(result, "pause_seconds")) +
                   json_number_value(json_object_get(outcome, "pause_seconds"));
    json_object_set_new(result, "pause_seconds", json_real(pause));
    if (!json_object_get(result, "moves"))
        json_object_set_new(result, "moves", json_array());
    if (!outcome)
        return WEFT_OK;
    json_t *entry = json_pack("{sO ss}", "ranks", ranks, "to", host);
    json_object_update(entry, outcome);
    json_array_append_new(json_object_get(result, "moves"), entry);
    return WEFT_OK;
}

// Reads a list such as 0,4-7.
static int read_ranks(const char *text, size_t size, bool *chosen) {
    for (char *at = (char *)text; at[strspn(at, ", ")];) {
        const char *start = at + strspn(at, ", ");
        size_t first = strtoul(start, &at, 10), last = first;
        if (*at == '-' && isdigit((unsigned char)at[1]))
            last = strtoul(at + 1, &at, 10);
        if (!isdigit((unsigned char)*start) || !strchr(", ", *at) || last < first)
            return weft_fail(WEFT_ERR_INPUT, "--rank: '%s' is not a list like 0,4-7", text);
        if (last >= size)
            return weft_fail(WEFT_ERR_INPUT, "there is no rank %zu: the job has ranks 0 to %zu",
                             last, size - 1);
        memset(chosen + first, true, last - first + 1);
    }
    return WEFT_OK;
}

static int migrate(const weft_arguments *arguments, json_t *result) {
    const char *list = weft_option_text(arguments, "rank", ""),
               *host = weft_option_text(arguments, "to", NULL);
    if (!list[strspn(list, ", ")] || !host)
        return weft_fail(WEFT_ERR_INPUT, "say which ranks move with --rank, and where with --to");
    WEFT_TRY(weft_check_host(host));
    WEFT_SCOPED_CLIENT client = {.arguments = arguments};
    WEFT_TRY(weft_moves_open(&client));
    WEFT_SCOPED bool *chosen = WEFT_NEW(bool, json_array_size(client.answers));
    WEFT_TRY(read_ranks(list, json_array_size(client.answers), chosen));
    return weft_moves_make(&client, chosen, host, result);
}

// The ranks stay together, since they may share a window or a communicator that needs them to.
static int drain(const weft_arguments *arguments, json_t *result) {
    WEFT_SCOPED_CLIENT client = {.arguments = arguments};
    WEFT_TRY(weft_moves_open(&client));
    size_t size = json_array_size(client.answers);
    const char *drained = arguments->operands[1], *emptiest = NULL;
    json_auto_t *counts = json_object();
    for (size_t rank = 0; rank < size; rank++) {
        const char *host = host_of(&client, rank);
        json_object_set_new(counts, host, json_integer(weft_member_number(counts, host) + 1));
    }
    WEFT_SCOPED bool *chosen = WEFT_NEW(bool, size);
    for (size_t rank = 0; rank < size; rank++) {
        const char *host = host_of(&client, rank);
        chosen[rank] = !strcmp(host, drained);
        if (!chosen[rank] &&
            (!emptiest || weft_member_number(counts, host) < weft_member_number(counts, emptiest)))
            emptiest = host;
    }
    const char *host = weft_option_text(arguments, "to", emptiest);
    if (!host || !strcmp(host, drained))
        return weft_fail(WEFT_ERR_INPUT, "name another host for the ranks, with --to");
    WEFT_TRY(weft_check_host(host));
    if (!json_object_get(counts, drained))
        return weft_fail(WEFT_ERR_INPUT,
                         "the job has no rank on '%s'; `weft status` shows its hosts", drained);
    return weft_moves_make(&client, chosen, host, result);
}

const weft_command weft_command_migrate = {
    .name = "migrate",
    .operands = "JOB",
    .summary = "Move running ranks to another host",
    .details = "The job must have been started with WEFT_MIGRATE=1. The ranks that move stop,\n"
               "and others wait only if they need one of those. Every rank must make an MPI call\n"
               "within the time-out (60 s). The copy and the restore each get that long too. If\n"
               "anything fails, or the command is interrupted in time, the job goes on as it was.",
    .options = (const weft_option[]){{"rank", "RANKS", "those that move, such as 3 or 0,4-7"},
                                     {"to", "HOST", "where they go"},
                                     WEFT_MOVE_OPTIONS,
                                     {0}},
    .run = migrate,
};

const weft_command weft_command_drain = {
    .name = "drain",
    .operands = "JOB HOST",
    .summary = "Move all of a job's ranks off a host",
    .details = "A host on which ranks were started must stay up until the job ends.",
    .options =
        (const weft_option[]){{"to", "HOST", "where they go (default: the job's emptiest host)"},
                              WEFT_MOVE_OPTIONS,
                              {0}},
    .run = drain,
};
