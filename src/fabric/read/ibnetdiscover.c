// Reads the output of ibnetdiscover: records of nodes and their ports, or with -p a line for each
// port. Either way a cable is seen from both ends.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/read/survey.h"
#include "fabric/text.h"

typedef struct {
    weft_survey survey;
    weft_plug owner; // the node whose record is being read
    bool in_record;
    uint64_t system; // of the record that comes next
} reader;

// Takes the text from `start` up to `end`, unless either is missing.
static void describe(weft_device *item, const char *start, const char *end) {
    if (start && end && end > start)
        snprintf(item->description, WEFT_DESCRIPTION, "%.*s", (int)(end - start), start);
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

// Reads `SW 19 8 0x00066a00ec002dea`: kind, LID, port and GUID. Returns what follows, or NULL.
static char *read_plug(char *text, weft_plug *end) {
    end->is_switch = !strncmp(text, "SW", 2);
    if (!end->is_switch && strncmp(text, "CA", 2) && strncmp(text, "RT", 2))
        return NULL;
    end->lid = strtoul(text + 2, &text, 10);
    end->port = strtoul(text, &text, 10);
    end->guid = strtoull(text, &text, 16);
    return end->guid ? text : NULL;
}

// SW 19 8 0x... 4x QDR - CA 232 1 0x... ( 'this end' - 'that end' )
static int read_port_line(reader *state, char *line) {
    weft_plug ends[2];
    char *rest = read_plug(line, &ends[0]), *names = strchr(line, '\'');
    if (!rest || !names || names < rest)
        return weft_text_fail(state->survey.text, "expected a LID, port, GUID and description");
    *names++ = 0;
    char *peer = strstr(rest, " - "), *middle = strstr(names, "' - '");
    weft_survey_device(&state->survey, &ends[0])->described = true;
    if (!peer) { // nothing is plugged in
        describe(weft_survey_device(&state->survey, &ends[0]), names, strrchr(names, '\''));
        return WEFT_OK;
    }
    if (!read_plug(peer + 3, &ends[1]) || !middle)
        return weft_text_fail(state->survey.text, "the other end of the cable is incomplete");
    describe(weft_survey_device(&state->survey, &ends[0]), names, middle);
    describe(weft_survey_device(&state->survey, &ends[1]), middle + 5, strrchr(middle, '\''));
    return weft_survey_cable(&state->survey, ends, read_speed(rest));
}

// Reads the first `"S-005442ba00003080"` in `text`. Returns what follows, or NULL.
static char *read_identity(char *text, weft_plug *end) {
    text = strchr(text, '"');
    if (!text || !text[1] || text[2] != '-')
        return NULL;
    *end = (weft_plug){.is_switch = text[1] == 'S'};
    end->guid = strtoull(text + 3, &text, 16);
    return *text == '"' ? text + 1 : NULL;
}

// Takes the quoted description in `text`, and returns what follows it.
static char *read_description(reader *state, const weft_plug *end, char *text) {
    char *open = strchr(text, '"'), *close = strrchr(text, '"');
    describe(weft_survey_device(&state->survey, end), open ? open + 1 : NULL, close);
    return close ? close : text;
}

static unsigned long read_lid(const char *text) {
    text = strstr(text, "lid ");
    return text ? strtoul(text + 4, NULL, 10) : 0;
}

// Switch 24 "S-005442ba00003080" # "ISR9024 Voltaire" base port 0 lid 6 lmc 0
static int read_node(reader *state, char *line) {
    char *rest = read_identity(line, &state->owner);
    if (!rest)
        return weft_text_fail(state->survey.text, "expected a node such as \"S-005442ba00003080\"");
    state->owner.lid = read_lid(read_description(state, &state->owner, rest));
    weft_device *item = weft_survey_device(&state->survey, &state->owner);
    item->described = state->in_record = true;
    item->system = state->system;
    state->system = 0;
    return WEFT_OK;
}

// [1](8f10403960985) "S-0008f10400410015"[6] # lid 16 lmc 1 "SW-6IB4 Voltaire" lid 3 4xSDR
static int read_port(reader *state, char *line) {
    weft_plug ends[2] = {state->owner};
    char *rest = read_identity(line, &ends[1]);
    if (!state->in_record || !rest || *rest != '[')
        return weft_text_fail(state->survey.text,
                              "expected a port and its peer, below a Switch or Ca");
    ends[0].port = strtoul(line + 1, NULL, 10);
    ends[1].port = strtoul(rest + 1, NULL, 10);
    if (!ends[0].is_switch)
        ends[0].lid = read_lid(rest);
    rest = read_description(state, &ends[1], rest);
    ends[1].lid = read_lid(rest);
    return weft_survey_cable(&state->survey, ends, read_speed(rest));
}

// Other lines are progress, warnings, chassis headings and vendors' numbers.
static int read_line(reader *state, char *line) {
    if (*line == '[')
        return read_port(state, line);
    if (!strncasecmp(line, "sysimgguid=", 11))
        state->system = strtoull(line + 11, NULL, 16);
    if (weft_find_choice(line, "Switch|Ca|Hca|Rt|SW", " \t") < 0)
        return WEFT_OK;
    bool port_format = line[1] >= 'A' && line[1] <= 'Z' && strchr(" \t", line[2]);
    return port_format ? read_port_line(state, line) : read_node(state, line);
}

int weft_read_ibnetdiscover(weft_text *text, const weft_fabric_options *options,
                            weft_fabric *draft) {
    (void)options;
    reader state = {.survey = {.text = text, .draft = draft}};
    int failure = WEFT_OK;
    draft->format = "ibnetdiscover";
    for (char *line; !failure && (line = weft_text_line(text));)
        failure = read_line(&state, line);
    if (!failure)
        weft_survey_finish(&state.survey);
    weft_survey_free(&state.survey);
    return failure;
}
