// Reads the output of ibnetdiscover: records of nodes and their ports, or with -p a line for each
// port. Either way a cable is seen from both ends.

#include "fabric/draft.h"

enum { HIGHEST_PORT = 254, DESCRIPTION = 128 };

typedef struct {
    bool is_switch, cabled;
    bool described;  // it has a record or a line of its own
    uint64_t system; // the GUID of what it is part of, or 0
    char description[DESCRIPTION];
    int node; // in the draft
} device;

// One end of a cable, as a line gives it.
typedef struct {
    bool is_switch;
    uint64_t guid;
    unsigned long port, lid;
} plug;

typedef struct {
    weft_text *text;
    weft_fabric *draft; // whose cables join devices until there are nodes
    weft_names guids;
    WEFT_ARRAY(device) devices; // beside `guids`
    weft_names ports;           // "device port": two for each cable, in its order
    plug owner;                 // the node whose record is being read
    bool in_record;
    uint64_t system; // of the record that comes next
} survey;

static device *find_device(survey *state, const plug *end) {
    WEFT_SCOPED char *key = weft_format("%016" PRIx64, end->guid);
    size_t number = weft_names_add(&state->guids, key);
    if (number == state->devices.count)
        WEFT_PUSH(state->devices, (device){.is_switch = end->is_switch});
    return &state->devices.items[number];
}

// Takes the text from `start` up to `end`, unless either is missing.
static void describe(device *item, const char *start, const char *end) {
    if (start && end && end > start)
        snprintf(item->description, DESCRIPTION, "%.*s", (int)(end - start), start);
}

// Bytes a second for a word like `4xQDR` or `4x QDR` in `text`, after line coding; or 0.
static double read_speed(const char *text) {
    static const char speeds[] = "SDR|DDR|QDR|FDR10|FDR|EDR|HDR|NDR|XDR";
    static const double lane_gigabits[] = {2, 4, 8, 10, 14.0625 * 64 / 66, 25, 50, 100, 200};
    for (const char *word = text; *word; word += strcspn(word, " \t")) {
        char *rest;
        word += strspn(word, " \t");
        unsigned long width = strtoul(word, &rest, 10);
        if (!width || width > 12 || *rest != 'x')
            continue;
        int speed = weft_find_choice(rest + 1 + (rest[1] == ' '), speeds, NULL);
        if (speed >= 0)
            return (double)width * lane_gigabits[speed] * 1e9 / 8;
    }
    return 0;
}

static int add_cable(survey *state, const plug ends[2], double rate) {
    weft_fabric *draft = state->draft;
    int known[2], numbers[2];
    for (int i = 0; i < 2; i++) {
        if (ends[i].port > HIGHEST_PORT || ends[i].lid > WEFT_HIGHEST_LID)
            return weft_text_fail(state->text, "a port is above %d, or a LID above %d",
                                  HIGHEST_PORT, WEFT_HIGHEST_LID);
        device *item = find_device(state, &ends[i]);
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

// Reads `SW 19 8 0x00066a00ec002dea`: kind, LID, port and GUID. Returns what follows, or NULL.
static char *read_plug(char *text, plug *end) {
    end->is_switch = !strncmp(text, "SW", 2);
    if (!end->is_switch && strncmp(text, "CA", 2) && strncmp(text, "RT", 2))
        return NULL;
    end->lid = strtoul(text + 2, &text, 10);
    end->port = strtoul(text, &text, 10);
    end->guid = strtoull(text, &text, 16);
    return end->guid ? text : NULL;
}

// SW 19 8 0x... 4x QDR - CA 232 1 0x... ( 'this end' - 'that end' )
static int read_port_line(survey *state, char *line) {
    plug ends[2];
    char *rest = read_plug(line, &ends[0]), *names = strchr(line, '\'');
    if (!rest || !names || names < rest)
        return weft_text_fail(state->text, "expected a LID, port, GUID and description");
    *names++ = 0;
    char *peer = strstr(rest, " - "), *middle = strstr(names, "' - '");
    find_device(state, &ends[0])->described = true;
    if (!peer) { // nothing is plugged in
        describe(find_device(state, &ends[0]), names, strrchr(names, '\''));
        return WEFT_OK;
    }
    if (!read_plug(peer + 3, &ends[1]) || !middle)
        return weft_text_fail(state->text, "the other end of the cable is incomplete");
    describe(find_device(state, &ends[0]), names, middle);
    describe(find_device(state, &ends[1]), middle + 5, strrchr(middle, '\''));
    return add_cable(state, ends, read_speed(rest));
}

// Reads the first `"S-005442ba00003080"` in `text`. Returns what follows, or NULL.
static char *read_identity(char *text, plug *end) {
    text = strchr(text, '"');
    if (!text || !text[1] || text[2] != '-')
        return NULL;
    *end = (plug){.is_switch = text[1] == 'S'};
    end->guid = strtoull(text + 3, &text, 16);
    return *text == '"' ? text + 1 : NULL;
}

// Takes the quoted description in `text`, and returns what follows it.
static char *read_description(survey *state, const plug *end, char *text) {
    char *open = strchr(text, '"'), *close = strrchr(text, '"');
    describe(find_device(state, end), open ? open + 1 : NULL, close);
    return close ? close : text;
}

static unsigned long read_lid(const char *text) {
    text = strstr(text, "lid ");
    return text ? strtoul(text + 4, NULL, 10) : 0;
}

// Switch 24 "S-005442ba00003080" # "ISR9024 Voltaire" base port 0 lid 6 lmc 0
static int read_node(survey *state, char *line) {
    char *rest = read_identity(line, &state->owner);
    if (!rest)
        return weft_text_fail(state->text, "expected a node such as \"S-005442ba00003080\"");
    state->owner.lid = read_lid(read_description(state, &state->owner, rest));
    device *item = find_device(state, &state->owner);
    item->described = state->in_record = true;
    item->system = state->system;
    state->system = 0;
    return WEFT_OK;
}

// [1](8f10403960985) "S-0008f10400410015"[6] # lid 16 lmc 1 "SW-6IB4 Voltaire" lid 3 4xSDR
static int read_port(survey *state, char *line) {
    plug ends[2] = {state->owner};
    char *rest = read_identity(line, &ends[1]);
    if (!state->in_record || !rest || *rest != '[')
        return weft_text_fail(state->text, "expected a port and its peer, below a Switch or Ca");
    ends[0].port = strtoul(line + 1, NULL, 10);
    ends[1].port = strtoul(rest + 1, NULL, 10);
    if (!ends[0].is_switch)
        ends[0].lid = read_lid(rest);
    rest = read_description(state, &ends[1], rest);
    ends[1].lid = read_lid(rest);
    return add_cable(state, ends, read_speed(rest));
}

// Other lines are progress, warnings, chassis headings and vendors' numbers.
static int read_line(survey *state, char *line) {
    if (*line == '[')
        return read_port(state, line);
    if (!strncasecmp(line, "sysimgguid=", 11))
        state->system = strtoull(line + 11, NULL, 16);
    if (weft_find_choice(line, "Switch|Ca|Hca|Rt|SW", " \t") < 0)
        return WEFT_OK;
    bool port_format = line[1] >= 'A' && line[1] <= 'Z' && strchr(" \t", line[2]);
    return port_format ? read_port_line(state, line) : read_node(state, line);
}

// Linux describes an adapter as `HOST DEVICE`. One that still has its maker's text, or the name of
// a host that was never set up, tells us nothing.
static bool name_host(const device *item, char name[DESCRIPTION]) {
    size_t length = weft_name_length(item->description);
    const char *rest = item->description + length;
    snprintf(name, DESCRIPTION, "%.*s", (int)length, item->description);
    bool plain = length && (!*rest || (*rest == ' ' && !strchr(rest + 1, ' ')));
    return plain && !weft_word_among(name, "localhost|localhost.localdomain|ubuntu|debian");
}

static bool is_inside_switch(const survey *state, const device *item) {
    WEFT_SCOPED char *system = weft_format("%016" PRIx64, item->system);
    int whole = weft_names_find(&state->guids, system);
    return (whole >= 0 && state->devices.items[whole].is_switch) ||
           strstr(item->description, "Aggregation Node");
}

static bool names_any_host(const survey *state) {
    for (size_t i = 0; i < state->devices.count; i++) {
        const device *item = &state->devices.items[i];
        char host[DESCRIPTION];
        if (!item->is_switch && item->cabled && !is_inside_switch(state, item) &&
            name_host(item, host))
            return true;
    }
    return false;
}

static int add_adapter(const survey *state, const device *item, const char *guid) {
    weft_fabric *draft = state->draft;
    char host[DESCRIPTION];
    if (is_inside_switch(state, item))
        return weft_draft_adapter(draft, item->description, NULL);
    if (name_host(item, host))
        return weft_draft_adapter(draft, item->description, host);
    snprintf(host, sizeof host, "0x%s", guid);
    if (draft->nameless)
        return weft_draft_adapter(draft, host, host);
    int node = weft_draft_unnamed_adapter(draft, host);
    weft_add_fault(draft, "the adapter %s names no host, and is left out of the hosts", host);
    return node;
}

static void add_device(survey *state, int number) {
    weft_fabric *draft = state->draft;
    device *item = &state->devices.items[number];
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
    const survey *state = context;
    int first = *(const int *)a, second = *(const int *)b;
    int order = strverscmp(state->devices.items[first].description,
                           state->devices.items[second].description);
    return order ? order : strcmp(state->guids.items[first], state->guids.items[second]);
}

// Nodes go in the order of their names, not of their discovery, which depends on where it began.
static void build(survey *state) {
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
    for (int link = 0, *to = state->draft->to; link < state->draft->links; link++) {
        if (link % 2 == 0 && to[link] == to[link + 1])
            weft_add_fault(state->draft, "0x%s is cabled to itself", state->guids.items[to[link]]);
        to[link] = state->devices.items[to[link]].node;
    }
}

int weft_read_infiniband(weft_text *text, weft_fabric *draft) {
    survey state = {.text = text, .draft = draft};
    int failure = WEFT_OK;
    draft->format = "ibnetdiscover";
    for (char *line; !failure && (line = weft_text_line(text));)
        failure = read_line(&state, line);
    if (!failure)
        build(&state);
    weft_names_free(&state.guids);
    weft_names_free(&state.ports);
    free(state.devices.items);
    return failure;
}
