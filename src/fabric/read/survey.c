#include "fabric/read/survey.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"

enum { HIGHEST_PORT = 254, LISTED_UNNAMED = 8 };

weft_device *weft_survey_device(weft_survey *state, const weft_plug *end) {
    WEFT_SCOPED char *key = weft_format("%016" PRIx64, end->guid);
    size_t number = weft_names_add(&state->guids, key);
    if (number == state->devices.count)
        WEFT_PUSH(state->devices, (weft_device){.is_switch = end->is_switch});
    return &state->devices.items[number];
}

int weft_survey_cable(weft_survey *state, const weft_plug ends[2], double rate) {
    weft_fabric *draft = state->draft;
    int known[2], numbers[2];
    for (int i = 0; i < 2; i++) {
        if (ends[i].port > HIGHEST_PORT || ends[i].lid > WEFT_HIGHEST_LID)
            return weft_text_fail(state->text, "a port is above %d, or a LID above %d",
                                  HIGHEST_PORT, WEFT_HIGHEST_LID);
        weft_device *item = weft_survey_device(state, &ends[i]);
        if (item->is_switch != ends[i].is_switch)
            return weft_text_fail(state->text, "0x%" PRIx64 " is both a switch and an adapter",
                                  ends[i].guid);
        item->cabled = true;
        numbers[i] = (int)(item - state->devices.items);
        WEFT_SCOPED char *key = weft_format("%d %lu", numbers[i], ends[i].port);
        known[i] = weft_names_add(&state->ports, key);
    }
    if (!ends[0].is_switch && !ends[1].is_switch)
        return weft_text_fail(state->text, "two adapters are cabled together, with no switch");
    if ((known[0] ^ 1) != known[1])
        return weft_text_fail(state->text,
                              "port %lu of 0x%" PRIx64 ", or its peer, is already cabled elsewhere",
                              ends[0].port, ends[0].guid);
    if (known[0] >= draft->links) {
        weft_draft_join(draft, numbers[0], numbers[1], rate);
        for (int i = 0; i < 2; i++)
            WEFT_PUSH(draft->subnet.ports, (weft_subnet_port){ends[i].port, ends[i].lid});
    }
    WEFT_TEXT_TRY(state->text, weft_check_size(state->guids.count, 0, draft->links / 2.0));
    return WEFT_OK;
}

// Linux describes an adapter as `HOST DEVICE`. One that still has its maker's text, or the name of
// a host that was never set up, tells us nothing.
static bool name_host(const weft_device *item, char name[WEFT_DESCRIPTION]) {
    size_t length = weft_name_length(item->description);
    const char *rest = item->description + length;
    snprintf(name, WEFT_DESCRIPTION, "%.*s", (int)length, item->description);
    bool plain = length && (!*rest || (*rest == ' ' && !strchr(rest + 1, ' ')));
    return plain && !weft_word_among(name, "localhost|localhost.localdomain|ubuntu|debian");
}

static bool is_inside_switch(const weft_survey *state, const weft_device *item) {
    WEFT_SCOPED char *system = weft_format("%016" PRIx64, item->system);
    int whole = weft_names_find(&state->guids, system);
    return (whole >= 0 && state->devices.items[whole].is_switch) ||
           strstr(item->description, "Aggregation Node");
}

static bool names_any_host(const weft_survey *state) {
    for (size_t i = 0; i < state->devices.count; i++) {
        const weft_device *item = &state->devices.items[i];
        char host[WEFT_DESCRIPTION];
        if (!item->is_switch && item->cabled && !is_inside_switch(state, item) &&
            name_host(item, host))
            return true;
    }
    return false;
}

static int add_adapter(weft_survey *state, const weft_device *item, const char *guid) {
    weft_fabric *draft = state->draft;
    char host[WEFT_DESCRIPTION];
    if (is_inside_switch(state, item))
        return weft_draft_adapter(draft, item->description, NULL);
    if (name_host(item, host))
        return weft_draft_adapter(draft, item->description, host);
    snprintf(host, sizeof host, "0x%s", guid);
    if (draft->nameless)
        return weft_draft_adapter(draft, host, host);
    int node = weft_draft_unnamed_adapter(draft, host);
    if (++state->unnamed <= LISTED_UNNAMED)
        weft_add_fault(draft, "the adapter %s names no host, and is left out of the hosts", host);
    return node;
}

static void add_device(weft_survey *state, int number) {
    weft_fabric *draft = state->draft;
    weft_device *item = &state->devices.items[number];
    const char *guid = state->guids.items[number];
    if (item->is_switch) {
        weft_names_add(&draft->subnet.guids, guid);
        item->node = weft_draft_switch(draft, "%s", *item->description ? item->description : guid);
    } else if (item->cabled) {
        item->node = add_adapter(state, item, guid);
    }
    if (!item->described)
        weft_add_fault(draft, "0x%s has no entry of its own; the file may be cut short", guid);
}

static int compare_devices(const void *a, const void *b, void *context) {
    const weft_survey *state = context;
    int first = *(const int *)a, second = *(const int *)b;
    int order = strverscmp(state->devices.items[first].description,
                           state->devices.items[second].description);
    return order ? order : strcmp(state->guids.items[first], state->guids.items[second]);
}

// Nodes go in the order of their names, not of their discovery, which depends on where it began.
void weft_survey_finish(weft_survey *state) {
    WEFT_SCOPED int *order = WEFT_NEW(int, state->guids.count);
    for (int i = 0; i < state->guids.count; i++)
        order[i] = i;
    qsort_r(order, state->guids.count, sizeof *order, compare_devices, state);
    state->draft->nameless = state->draft->links && !names_any_host(state);
    if (state->draft->nameless)
        weft_add_fault(state->draft,
                       "no adapter names its host, so each counts as one, by its GUID");
    for (int i = 0; i < state->guids.count; i++)
        add_device(state, order[i]);
    if (state->unnamed > LISTED_UNNAMED)
        weft_add_fault(state->draft, "%d adapters in all name no host", state->unnamed);
    for (int link = 0, *to = state->draft->to; link < state->draft->links; link++) {
        if (link % 2 == 0 && to[link] == to[link + 1])
            weft_add_fault(state->draft, "0x%s is cabled to itself", state->guids.items[to[link]]);
        to[link] = state->devices.items[to[link]].node;
    }
}

void weft_survey_free(weft_survey *state) {
    weft_names_free(&state->guids);
    weft_names_free(&state->ports);
    free(state->devices.items);
}
