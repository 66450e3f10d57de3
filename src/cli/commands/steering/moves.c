#include "cli/commands/steering/moves.h"

#include "boot/keeper.h"

int weft_moves_open(const weft_arguments *arguments, weft_visit *visit, json_t **ranks) {
    WEFT_TRY(weft_visit_open(arguments, WEFT_MOVE_SECONDS, visit));
    return weft_visit_ask(visit, "status", "", ranks);
}

static void record(json_t *result, json_t *ranks, const char *host, json_t *outcome) {
    double pause = json_number_value(json_object_get(result, "pause_seconds")) +
                   json_number_value(json_object_get(outcome, "pause_seconds"));
    json_object_set_new(result, "pause_seconds", json_real(pause));
    if (!json_object_get(result, "moves"))
        json_object_set_new(result, "moves", json_array());
    if (!outcome)
        return;
    json_t *entry = json_pack("{sO ss}", "ranks", ranks, "to", host);
    json_object_update(entry, outcome);
    json_array_append_new(json_object_get(result, "moves"), entry);
}

int weft_moves_make(const weft_arguments *arguments, weft_visit *visit, json_t *ranks,
                    const char *host, json_t *result) {
    double timeout = WEFT_MOVE_SECONDS;
    WEFT_TRY(weft_option_number(arguments, "timeout", 0.001, 1e9, &timeout));
    if (json_array_size(ranks) > WEFT_MOST_MOVERS)
        return weft_fail(WEFT_ERR_INPUT, "at most %d ranks move at once", WEFT_MOST_MOVERS);
    json_t *outcome = NULL;
    if (json_array_size(ranks)) {
        json_t *request = json_pack("{sO ss sb sf}", "ranks", ranks, "host", host, "force",
                                    weft_option_given(arguments, "force"), "timeout", timeout);
        char *text = json_dumps(request, JSON_COMPACT);
        int failure = text ? weft_visit_ask_keeper(visit, text, &outcome)
                           : weft_fail(WEFT_ERR_INPUT, "the host's name is not UTF-8");
        free(text);
        json_decref(request);
        WEFT_TRY(failure);
    }
    record(result, ranks, host, outcome);
    json_decref(outcome);
    return WEFT_OK;
}
