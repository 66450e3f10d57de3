// Reads the output of iblinkinfo: a heading for each node, and a line for each of its ports.
//
//     Switch: 0x0002c90200400000 leaf1:
//        2    1[  ] ==( 4X      10.0 Gbps Active/  LinkUp)==>       7    1[  ] "n1 HCA-1" ( )
//
// The far end has only its LID and description, so devices are matched once all lines are read.
// With --line there are no headings, and both ends have a GUID and a description.

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/setting.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/read/survey.h"
#include "fabric/text.h"

typedef enum { UNKNOWN, SWITCH, ADAPTER } device_kind;

typedef struct {
    uint64_t guid; // or 0
    unsigned long lid, port;
    const char *description;
} cable_end;

typedef struct {
    cable_end end; // the first that was seen
    device_kind kind;
    bool listed; // it has lines of its own
} known_device;

typedef struct {
    int devices[2], line;
    unsigned long ports[2];
    double rate;
} cable;

typedef struct {
    weft_survey survey;
    weft_names keys;
    WEFT_ARRAY(known_device) devices; // beside `keys`
    WEFT_ARRAY(cable) cables;
    cable_end heading;
    device_kind heading_kind;
} reader;

// Bytes a second for ` 4X 25.78125 Gbps`, after line coding; or 0.
static double read_speed(const char *text) {
    static const double lanes[][2] = {
        {2.5, 2},       {5, 4},       {10, 8},       {14.0625, 14.0625 * 64 / 66},
        {25.78125, 25}, {53.125, 50}, {106.25, 100}, {212.5, 200}};
    char *rest;
    double width = (double)strtoul(text, &rest, 10), signalled;
    if (*rest != 'X' || width > 12 || !weft_scan_number(weft_trim(rest + 1), &signalled) ||
        !(signalled > 0 && signalled < 1e4))
        return 0;
    double gigabits = signalled;
    for (size_t i = 0; i < WEFT_COUNT(lanes) && !strstr(text, "FDR10"); i++) {
        if (fabs(signalled - lanes[i][0]) < 0.1)
            gigabits = lanes[i][1];
    }
    return width * gigabits * 1e9 / 8;
}

// Reads an end's GUID and description, if it has them, and its LID and port. Says whether it has
// those two.
static bool read_end(char *text, cable_end *end) {
    char *open = strchr(text, '"'), *close = strrchr(text, '"'), *numbers = weft_trim(text), *rest;
    if (open != close) {
        *close = 0;
        end->description = weft_trim(open + 1);
    }
    if (weft_begins_with(numbers, "0x"))
        end->guid = strtoull(numbers, &numbers, 16);
    if (open != close && numbers + strspn(numbers, " \t") == open)
        numbers = close + 1;
    end->lid = strtoul(numbers, &numbers, 10);
    end->port = strtoul(numbers, &rest, 10);
    return rest != numbers && *rest == '[';
}

// Only a switch has one address for several ports.
static int find_device(reader *in, const cable_end *end, bool by_guid) {
    WEFT_SCOPED char *key = by_guid ? weft_format("%" PRIx64, end->guid)
                                    : weft_format("%lu %s", end->lid, end->description);
    size_t number = weft_names_add(&in->keys, key);
    if (number == in->devices.count)
        WEFT_PUSH(in->devices, (known_device){.end = *end});
    known_device *device = &in->devices.items[number];
    device->end.guid = device->end.guid ?: end->guid;
    if (device->kind == UNKNOWN && (end->port != device->end.port || end->port > 2))
        device->kind = SWITCH;
    return (int)number;
}

static int read_port(reader *in, char *line) {
    weft_text *text = in->survey.text;
    char *link = strstr(line, "==("), *arrow = link ? strstr(link, ")==>") : NULL;
    if (!arrow)
        return weft_text_fail(text, "expected a port, its link and its peer, as iblinkinfo prints");
    *link = *arrow = 0;
    link += strlen("==(");
    cable_end near = in->heading, far = {.description = ""};
    bool own_line = strchr(line, '"');
    if (!read_end(line, &near) || !near.description)
        return weft_text_fail(text, "expected a LID and a port, below a line 'Switch:' or 'CA:'");
    int device = find_device(in, &near, own_line);
    in->devices.items[device].listed = true;
    if (!own_line)
        in->devices.items[device].kind = in->heading_kind;
    if (strstr(link, "Down/") || !read_end(arrow + strlen(")==>"), &far))
        return WEFT_OK;
    int peer = find_device(in, &far, own_line);
    WEFT_PUSH(in->cables,
              (cable){{device, peer}, text->line, {near.port, far.port}, read_speed(link)});
    return WEFT_OK;
}

// `Switch: GUID DESCRIPTION:` or `CA: DESCRIPTION:`. Old versions have no colon after the kind.
static void read_heading(reader *in, char *line) {
    in->heading_kind = weft_begins_with(line, "Switch") ? SWITCH : ADAPTER;
    in->heading = (cable_end){0};
    line += strcspn(line, ": ");
    line += strspn(line, ": ");
    if (in->heading_kind == SWITCH)
        in->heading.guid = strtoull(line, &line, 16);
    size_t length = strlen(line);
    while (length && strchr(":\"", line[length - 1]))
        line[--length] = 0;
    in->heading.description = weft_trim(line + strspn(line, " \""));
}

// A device that no line gives a GUID gets its number, with a prefix that no maker has.
static weft_plug describe(reader *in, int number, unsigned long port) {
    const known_device *known = &in->devices.items[number];
    weft_plug plug = {known->kind == SWITCH, known->end.guid ?: (UINT64_MAX << 32 | number), port,
                      known->end.lid > WEFT_HIGHEST_LID ? 0 : known->end.lid};
    weft_device *device = weft_survey_device(&in->survey, &plug);
    device->described = known->listed || !plug.is_switch; // as under --switches-only
    snprintf(device->description, WEFT_DESCRIPTION, "%s", known->end.description);
    return plug;
}

static int read_all(reader *in) {
    weft_text *text = in->survey.text;
    for (char *line; (line = weft_text_line(text));) {
        if (strstr(line, "==("))
            WEFT_TRY(read_port(in, line));
        else if (weft_find_choice(line, "Switch|CA|Router", ": ") >= 0)
            read_heading(in, line);
    }
    for (size_t i = 0; i < in->cables.count; i++) {
        const cable *item = &in->cables.items[i];
        weft_plug ends[2];
        for (int end = 0; end < 2; end++)
            ends[end] = describe(in, item->devices[end], item->ports[end]);
        text->line = item->line;
        WEFT_TRY(weft_survey_cable(&in->survey, ends, item->rate));
    }
    weft_survey_finish(&in->survey);
    return WEFT_OK;
}

int weft_read_iblinkinfo(weft_text *text, const weft_fabric_options *options, weft_fabric *draft) {
    (void)options;
    reader in = {.survey = {.text = text, .draft = draft}};
    draft->format = "iblinkinfo";
    int failure = read_all(&in);
    weft_survey_free(&in.survey);
    weft_names_free(&in.keys);
    free(in.devices.items);
    free(in.cables.items);
    return failure;
}
