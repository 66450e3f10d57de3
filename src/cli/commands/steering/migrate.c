#include "cli/commands/steering/moves.h"
#include "cli/remote.h"

static bool is_on(const json_t *layout, size_t rank, const char *host) {
    return !strcmp(weft_member_text(json_array_get(layout, rank), "host"), host);
}

// Reads a list such as 0,4-7. Ranks that are on the host already are left out.
static int read_ranks(const char *text, const json_t *layout, const char *host, json_t *ranks) {
    size_t size = json_array_size(layout);
    bool *chosen = weft_alloc_zero(size, sizeof *chosen);
    int failure = WEFT_OK;
    for (char *at = (char *)text, *start; !failure && (start = at + strspn(at, ", "), *start);) {
        size_t first = strtoul(start, &at, 10), last = first;
        if (*at == '-' && isdigit((unsigned char)at[1]))
            last = strtoul(at + 1, &at, 10);
        if (!isdigit((unsigned char)*start) || !strchr(", ", *at) || last < first)
            failure = weft_fail(WEFT_ERR_INPUT, "--rank: '%s' is not a list like 0,4-7", text);
        else if (last >= size)
            failure = weft_fail(WEFT_ERR_INPUT, "there is no rank %zu: the job has ranks 0 to %zu",
                                last, size - 1);
        for (; !failure && first <= last; first++)
            chosen[first] = true;
    }
    for (size_t rank = 0; rank < size; rank++)
        if (chosen[rank] && !is_on(layout, rank, host))
            json_array_append_new(ranks, json_integer((json_int_t)rank));
    free(chosen);
    return failure;
}

static int migrate(const weft_arguments *arguments, json_t *result) {
    const char *list = weft_option_text(arguments, "rank", ""),
               *host = weft_option_text(arguments, "to", NULL);
    if (!list[strspn(list, ", ")] || !host)
        return weft_fail(WEFT_ERR_INPUT, "say which ranks move with --rank, and where with --to");
    WEFT_TRY(weft_check_host(host));
    weft_visit visit = {0};
    json_t *layout = NULL, *ranks = json_array();
    int failure = weft_moves_open(arguments, &visit, &layout)
                      ?: read_ranks(list, layout, host, ranks)
                             ?: weft_moves_make(arguments, &visit, ranks, host, result);
    weft_visit_close(&visit);
    json_decref(layout);
    json_decref(ranks);
    return failure;
}

// The job's other host with the fewest ranks, or NULL.
static const char *emptiest_host(const json_t *layout, const char *drained) {
    json_t *counts = json_object(), *rank;
    size_t index;
    json_array_foreach (layout, index, rank) {
        const char *host = weft_member_text(rank, "host");
        json_object_set_new(counts, host, json_integer(weft_member_number(counts, host) + 1));
    }
    const char *best = NULL;
    json_array_foreach (layout, index, rank) {
        const char *host = weft_member_text(rank, "host");
        if (strcmp(host, drained) &&
            (!best || weft_member_number(counts, host) < weft_member_number(counts, best)))
            best = host;
    }
    json_decref(counts);
    return best;
}

// The ranks stay together, since they may share a window or a communicator that needs them to.
static int drain_host(const weft_arguments *arguments, weft_visit *visit, const json_t *layout,
                      json_t *result) {
    const char *drained = arguments->operands[1];
    const char *host = weft_option_text(arguments, "to", emptiest_host(layout, drained));
    if (!host || !strcmp(host, drained))
        return weft_fail(WEFT_ERR_INPUT, "name another host for the ranks, with --to");
    WEFT_TRY(weft_check_host(host));
    json_t *ranks = json_array();
    for (size_t rank = 0; rank < json_array_size(layout); rank++)
        if (is_on(layout, rank, drained))
            json_array_append_new(ranks, json_integer((json_int_t)rank));
    int failure =
        json_array_size(ranks)
            ? weft_moves_make(arguments, visit, ranks, host, result)
            : weft_fail(WEFT_ERR_INPUT,
                        "the job has no rank on '%s'; `weft status` shows its hosts", drained);
    json_decref(ranks);
    return failure;
}

static int drain(const weft_arguments *arguments, json_t *result) {
    weft_visit visit = {0};
    json_t *layout = NULL;
    int failure = weft_moves_open(arguments, &visit, &layout)
                      ?: drain_host(arguments, &visit, layout, result);
    weft_visit_close(&visit);
    json_decref(layout);
    return failure;
}

const weft_command weft_command_migrate = {
    .name = "migrate",
    .operands = "JOB",
    .summary = "Move running ranks to another host",
    .details = "The job must have been started with WEFT_MIGRATE=1. All of its ranks pause while\n"
               "those move, for which each must make an MPI call within the time-out (60 s). If\n"
               "anything fails, the job goes on where it was.",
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
