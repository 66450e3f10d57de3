// Finds a log's format from its content. Titles and comments may come before the first line that
// shows it.

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "fabric/text.h"
#include "plan/replay/formats.h"
#include "plan/replay/trace.h"

bool weft_is_empty_row(const char *line) {
    return !line[strspn(line, " \t,;|\"`")];
}

// Takes the number from a comment such as "; MaxNodes: 128".
static void read_comment(const char *line, const char *label, double *value) {
    line += strspn(line, "; \t\"");
    if (weft_begins_with(line, label))
        weft_scan_number(line + strlen(label), value);
}

// What the header of SWF says of the machine; 0 for what it does not.
static void note_machine(weft_trace *trace, double nodes, double processors) {
    if (processors < 1 || processors > 1e9)
        return;
    if (!trace->cores_per_host && nodes >= 1 && processors >= nodes)
        trace->cores_per_host = (long)ceil(processors / nodes);
    trace->logged.hosts = (int)ceil(processors / (double)WEFT_MAX(trace->cores_per_host, 1));
}

static bool has_clock_time(const char *line) {
    const char *colon = strchr(line, ':');
    return colon && colon > line && isdigit((unsigned char)colon[-1]) &&
           isdigit((unsigned char)colon[1]);
}

// A title may begin with a number too, but goes on in words.
static bool begins_a_row(const char *line) {
    line += strspn(line, "\",");
    const char *rest = line + strspn(line, "0123456789-/.");
    bool is_title = *rest == ' ' && isalpha((unsigned char)rest[1]) && !has_clock_time(rest);
    return isdigit((unsigned char)*line) && !is_title;
}

static bool begins_json(const char *text) {
    text += strspn(text, " \t");
    const char *next = text + (*text != 0);
    next += strspn(next, " \t\r\n");
    return (*text == '{' && *next == '"') || (*text == '[' && *next == '{');
}

// `row` is the line with its outer blanks, which may be delimiters.
static int read_lines(weft_trace *trace, weft_text *text, char *row, char *line) {
    bool has_header = weft_find_sacct_header(line);
    if (!trace->columns && weft_is_pbs_record(line)) {
        trace->format = "pbs";
        return weft_pbs_read(trace, text, line);
    }
    if (has_header || trace->columns || has_clock_time(line)) {
        trace->format = "sacct";
        return weft_sacct_read(trace, text, row);
    }
    trace->format = "swf";
    return weft_swf_read(trace, text, line);
}

int weft_log_read(weft_trace *trace, weft_text *text) {
    double nodes = 0, processors = 0;
    trace->format = "sacct";
    while (*text->rest) {
        WEFT_SCOPED char *row = weft_format("%.*s", (int)strcspn(text->rest, "\r\n"), text->rest);
        if (begins_json(text->rest))
            return weft_sacct_json_read(trace, text);
        if (weft_begins_with(row, "%YAML") || !strcmp(row, "meta:") || !strcmp(row, "jobs:"))
            return weft_sacct_yaml_read(trace, text);
        char *line = weft_text_line(text);
        read_comment(line, "MaxNodes:", &nodes);
        read_comment(line, "MaxProcs:", &processors);
        if (!begins_a_row(line) && !weft_find_sacct_header(line))
            continue;
        note_machine(trace, nodes, processors);
        WEFT_TEXT_TRY(text, read_lines(trace, text, row, line));
        return WEFT_OK;
    }
    return weft_fail(WEFT_ERR_INPUT, "%s has no jobs in SWF or from PBS, and no header of sacct",
                     text->name);
}
