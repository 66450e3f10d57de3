// The Standard Workload Format: a job to a line, in 18 numbers, with -1 for what is not known.

#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "fabric/text.h"
#include "flow/files/cells.h"
#include "plan/replay/formats.h"
#include "plan/replay/trace.h"

enum { ID, SUBMIT, WAIT, RUN, CORES, ASKED_CORES = 7, ASKED_TIME, STATUS = 10, PROGRAM = 13 };
enum { FIELDS = 18 };

// A job that ran in parts has a line for each of them, beside the one for the whole.
enum { FIRST_PART_STATUS = 2, LAST_PART_STATUS = 4, CANCELLED_STATUS = 5 };

static int read_job(weft_trace *trace, const weft_cells *cells) {
    double fields[FIELDS];
    if (cells->count < FIELDS)
        return weft_fail(WEFT_ERR_INPUT, "a job in SWF has %d fields, and this has %d", FIELDS,
                         cells->count);
    for (int i = 0; i < FIELDS; i++) {
        char plain[64];
        WEFT_TRY(weft_plain_number(weft_cell(cells, i), cells->separator, false, plain));
        const char *rest = weft_scan_number(plain, &fields[i]);
        if (!rest || *rest)
            return weft_fail(WEFT_ERR_INPUT, "field %d, '%.40s', is not a number", i + 1,
                             weft_cell(cells, i));
    }
    if (fields[STATUS] >= FIRST_PART_STATUS && fields[STATUS] <= LAST_PART_STATUS)
        return weft_trace_skip(trace, WEFT_SKIP_STEP);
    weft_job_record record = {
        .id = weft_cell(cells, ID),
        .submit = fields[SUBMIT],
        .wait = fields[WAIT],
        .run = fields[RUN],
        .estimate = fields[ASKED_TIME],
        .cores = fields[fields[CORES] > 0 ? CORES : ASKED_CORES],
        .application =
            fields[PROGRAM] > 0 && fields[PROGRAM] < 1e18 ? (uint64_t)fields[PROGRAM] : 0,
        .cancelled = fields[STATUS] == CANCELLED_STATUS,
    };
    return weft_trace_add(trace, &record);
}

// A spreadsheet fills a row up with separators.
static void cut_padding(char *line) {
    for (char *end = line + strlen(line); end > line && strchr(",;", end[-1]);)
        *--end = 0;
}

// Blanks separate the fields, unless a spreadsheet has put something else after the first. Some
// logs have more fields than SWF's, and those may hold anything.
static void split(weft_cells *cells, char *line) {
    for (char *tab = line; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    const char *mark = line + strcspn(line, " ,;|");
    mark += strspn(mark, " ");
    cells->separator = *mark && strchr(",;|", *mark) ? *mark : ' ';
    if (cells->separator == ' ' && *line != '"')
        cut_padding(line);
    weft_cells_split(cells, line);
    if (cells->count < FIELDS && *line == '"' &&
        cells->separator == ' ') { // a spreadsheet has taken the line for one cell
        *strchrnul(line + 1, '"') = 0;
        weft_cells_split(cells, line + 1);
    }
}

int weft_swf_read(weft_trace *trace, weft_text *text, char *line) {
    WEFT_FREED_BY(weft_cells_free) weft_cells cells = {0};
    for (; line; line = weft_text_line(text)) {
        if (weft_is_empty_row(line) || line[*line == '"'] == ';' ||
            weft_is_comment(line + (*line == '"')))
            continue;
        split(&cells, line);
        WEFT_TRY(read_job(trace, &cells));
    }
    return WEFT_OK;
}
