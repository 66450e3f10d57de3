// What Slurm's sacct prints as a table: columns of fixed width, or with any delimiter between them.

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "fabric/text.h"
#include "plan/replay/formats.h"
#include "plan/replay/logs/sacct_columns.h"
#include "plan/replay/logs/sacct_row.h"
#include "plan/replay/trace.h"

#define ADVICE "sacct -aXP -o JobID,JobName,State,Submit,Start,End,Timelimit,NNodes,NCPUS,NodeList"

typedef struct {
    weft_trace *trace;
    weft_text *text;
    weft_sacct_layout layout;
    bool headless;
    int first_free, last_free; // columns of free text; both -1 if there are none
    weft_sacct_row row, ahead;
    double numbers[SACCT_NUMBERS]; // of `row`
    weft_chars record, line_ahead;
    const char *joined_in_vain; // the lines up to here were added to a record that stayed broken
    char last_job[WEFT_JOB_ID_BYTES];
    int stray_lines, first_stray_line;
} table;

// The delimiter is what follows a heading or a job's number. It is "" for blanks.
static void find_delimiter(weft_sacct_layout *layout, const char *line) {
    while (isalnum((unsigned char)*line) || (*line && strchr("\"_.+ ", *line)))
        line++;
    size_t length = 0, most = *line && strchr(",;\t", *line) ? 1 : sizeof layout->delimiter - 1;
    while (length < most && line[length] && !isalnum((unsigned char)line[length]) &&
           !strchr("\" ", line[length]))
        length++;
    memcpy(layout->delimiter, line, length);
    layout->delimiter[length] = 0;
}

static const char *missing_column(const int *place) {
    bool submitted = place[SACCT_SUBMIT] >= 0 || place[SACCT_ELIGIBLE] >= 0;
    bool sized = place[SACCT_HOSTS] >= 0 || place[SACCT_CORES] >= 0 ||
                 place[SACCT_RESOURCES] >= 0 || place[SACCT_HOST_LIST] >= 0;
    bool timed = place[SACCT_ELAPSED] >= 0 || place[SACCT_SECONDS] >= 0 ||
                 (place[SACCT_START] >= 0 && place[SACCT_END] >= 0);
    if (place[SACCT_ID] < 0)
        return "JobID";
    if (!submitted)
        return "Submit";
    if (!sized)
        return "NNodes";
    return timed ? NULL : "Elapsed";
}

// `names` is a header, or the option --columns.
static int name_columns(table *in, const char *names, const char *delimiter_from) {
    weft_sacct_layout *layout = &in->layout;
    *layout = (weft_sacct_layout){.date_order = layout->date_order};
    find_delimiter(layout, delimiter_from);
    weft_sacct_split(layout, names, &in->row);
    if (in->row.count > WEFT_SACCT_MOST_COLUMNS)
        return weft_fail(WEFT_ERR_INPUT, "this is over the limit of %d columns",
                         WEFT_SACCT_MOST_COLUMNS);
    layout->width = in->row.count;
    memset(layout->place, -1, sizeof layout->place);
    in->first_free = in->last_free = -1;
    for (int i = 0; i < layout->width; i++) {
        const weft_sacct_column *column = weft_sacct_find_column(weft_cell(&in->row.cells, i));
        layout->columns[i] = column;
        if (column->use != SACCT_UNUSED && layout->place[column->use] < 0) {
            layout->place[column->use] = i;
            layout->needed = column->use <= SACCT_STATE ? i + 1 : layout->needed;
        }
        if (column->form == SACCT_FREE_TEXT) {
            in->first_free = in->first_free < 0 ? i : in->first_free;
            in->last_free = i;
        }
    }
    if (layout->place[SACCT_ID] < 0)
        layout->place[SACCT_ID] = layout->place[SACCT_RAW_ID];
    const char *missing = missing_column(layout->place);
    if (missing)
        return weft_fail(WEFT_ERR_INPUT, "there is no column %s; make the log with `" ADVICE "`",
                         missing);
    if (layout->place[SACCT_SUBMIT] < 0)
        weft_assume(&in->trace->assumptions,
                    "the log has no column Submit, so jobs are submitted when they were Eligible");
    return WEFT_OK;
}

// Appends the line at `from`, with its blanks, and a zero that is not counted. Returns the next.
static char *append_line(weft_chars *record, char *from) {
    size_t length = strcspn(from, "\r\n");
    WEFT_EXTEND(*record, from, length);
    WEFT_PUSH(*record, 0);
    record->count--;
    char *end = from + length;
    return end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
}

static char *split_line_ahead(table *in, char *from) {
    in->line_ahead.count = 0;
    char *next = append_line(&in->line_ahead, from);
    weft_sacct_split(&in->layout, in->line_ahead.items, &in->ahead);
    return next;
}

// --columns need not name the last columns. There are as many as most of the first rows have.
static void count_unnamed_columns(table *in, const char *first_line) {
    enum { SAMPLED_LINES = 200 };
    weft_sacct_layout *layout = &in->layout;
    int rows_with[WEFT_SACCT_MOST_COLUMNS + 1] = {0}, named = layout->width, width = named;
    layout->width = 0;
    weft_sacct_split(layout, first_line, &in->ahead);
    char *next = in->text->rest;
    for (int i = 0; i < SAMPLED_LINES; i++) {
        rows_with[WEFT_MIN(in->ahead.count, WEFT_SACCT_MOST_COLUMNS)]++;
        next = split_line_ahead(in, next);
    }
    for (int count = named; count <= WEFT_SACCT_MOST_COLUMNS; count++)
        width = rows_with[count] > rows_with[width] ? count : width;
    for (int i = named; i < width; i++)
        layout->columns[i] = weft_sacct_find_column("");
    layout->width = width;
}

static int read_numbers(const weft_sacct_layout *layout, const weft_sacct_row *row,
                        double numbers[SACCT_NUMBERS]) {
    static const char *const examples[] = {
        [SACCT_MOMENT] = "2025-01-31T13:45:00", [SACCT_SPAN] = "1-02:30:00", [SACCT_COUNT] = "16"};
    if (row->count < layout->needed)
        return weft_fail(WEFT_ERR_INPUT, "this has %d columns, and needs %d", row->count,
                         layout->needed);
    const char *id = weft_sacct_cell(layout, row, SACCT_ID);
    if (!weft_sacct_fits(layout->columns[layout->place[SACCT_ID]], id, NULL))
        return weft_not_a_job(id);
    for (int use = 0; use < SACCT_NUMBERS; use++) {
        numbers[use] = -1;
        if (layout->place[use] < 0)
            continue;
        const weft_sacct_column *column = layout->columns[layout->place[use]];
        const char *cell = weft_sacct_cell(layout, row, use);
        const char *fault = weft_sacct_scan(column->form, cell, layout->date_order, &numbers[use]);
        if (fault)
            return weft_fail(WEFT_ERR_INPUT, "%.*s is '%.40s': %s; it should be like %s",
                             (int)strcspn(column->headings, "|"), column->headings, cell, fault,
                             examples[column->form]);
    }
    return WEFT_OK;
}

static bool fits_at(const table *in, const weft_sacct_row *row, int column) {
    return weft_sacct_fits(in->layout.columns[column], weft_cell(&row->cells, column),
                           in->layout.date_order);
}

static bool first_columns_fit(const table *in, const weft_sacct_row *row, int count) {
    for (int column = 0; column < count; column++) {
        if (!fits_at(in, row, column))
            return false;
    }
    return true;
}

// Whether a row has every column, and can be read. A line end and a delimiter in free text can
// leave just the right number of cells, so that alone shows nothing.
static bool is_whole(const table *in, weft_sacct_row *row, double *numbers) {
    const weft_sacct_layout *layout = &in->layout;
    if (row->count != layout->width)
        return weft_sacct_align(layout, row) && !read_numbers(layout, row, numbers);
    for (int column = 0; column < layout->width; column++) {
        bool is_number = layout->columns[column]->use < SACCT_NUMBERS;
        bool read_below = is_number && *weft_cell(&row->cells, column);
        if (!read_below && !fits_at(in, row, column))
            return false;
    }
    return !read_numbers(layout, row, numbers);
}

// A row may lack its last columns, or have more, if those are empty or have no names.
static int read_ragged(const table *in, const weft_sacct_row *row, double *numbers) {
    WEFT_TRY(read_numbers(&in->layout, row, numbers));
    bool shifted = in->first_free >= 0 && in->first_free < in->layout.needed && !in->headless;
    if (row->cells.count > in->layout.width && shifted)
        return weft_fail(WEFT_ERR_INPUT,
                         "this has %d columns, and no reading of it fits the header's %d",
                         row->count, in->layout.width);
    return WEFT_OK;
}

// Whether the row is surely meant as a record, and not as a line of some job's free text.
static bool looks_like_a_record(const table *in) {
    const weft_sacct_column *submit = weft_sacct_find_column("Submit");
    for (int i = 0; i < in->row.count; i++) {
        const char *cell = weft_cell(&in->row.cells, i);
        if (strchr(cell, ':') && weft_sacct_fits(submit, cell, in->layout.date_order))
            return true;
    }
    return in->row.count > 1 && fits_at(in, &in->row, in->layout.place[SACCT_ID]);
}

static bool may_end_in_free_text(const table *in) {
    if (in->first_free < 0 || in->row.count + (in->layout.ruler != NULL) <= in->first_free)
        return false;
    return first_columns_fit(in, &in->row, in->first_free);
}

static bool line_is_a_record(table *in, char *line) {
    double numbers[SACCT_NUMBERS];
    split_line_ahead(in, line);
    bool read =
        is_whole(in, &in->ahead, numbers) || !read_numbers(&in->layout, &in->ahead, numbers);
    return read && fmax(numbers[SACCT_SUBMIT], numbers[SACCT_ELIGIBLE]) >= 0;
}

// Adds further lines to a record until it is whole, or leaves it as it was.
static bool join_lines(table *in) {
    enum { MOST_LINES = 1000, MOST_BYTES = 1 << 17 };
    bool tried = in->text->rest < in->joined_in_vain && !looks_like_a_record(in);
    if (tried || !may_end_in_free_text(in))
        return false;
    size_t length = in->record.count;
    char *next = in->text->rest;
    for (int lines = 1; *next && lines < MOST_LINES && in->record.count < MOST_BYTES; lines++) {
        // After nothing but text, even a line that could be a record is the rest of this one.
        bool text_first = in->first_free < in->layout.place[SACCT_ID];
        if (line_is_a_record(in, next) && (!text_first || looks_like_a_record(in)))
            break;
        WEFT_PUSH(in->record, WEFT_SACCT_LINE_END);
        next = append_line(&in->record, next);
        weft_sacct_split(&in->layout, in->record.items, &in->row);
        if (weft_sacct_align(&in->layout, &in->row) &&
            !read_numbers(&in->layout, &in->row, in->numbers)) {
            in->text->rest = next;
            in->text->line += lines;
            return true;
        }
    }
    in->joined_in_vain = next;
    in->record.count = length;
    in->record.items[length] = 0;
    weft_sacct_split(&in->layout, in->record.items, &in->row);
    return false;
}

// The count after a name in a list such as cpu=4,mem=8G,node=1; or -1.
static double resource_count(const char *list, const char *name) {
    for (const char *item = list; *item; item += strspn(item, ",")) {
        size_t length = strcspn(item, ",");
        if (weft_begins_with(item, name) && item[length - 1] != '+') {
            WEFT_SCOPED char *text =
                weft_format("%.*s", (int)(length - strlen(name)), item + strlen(name));
            double count;
            return weft_sacct_scan(SACCT_COUNT, text, NULL, &count) ? -1 : count;
        }
        item += length;
    }
    return -1;
}

// Copies the job's number, or returns false for a step. pandas saves job 7 as 7.0 if the column
// also has steps; the real step 7.0 comes after its job.
static bool read_id(table *in, char id[WEFT_JOB_ID_BYTES + 1]) {
    const char *cell = weft_sacct_cell(&in->layout, &in->row, SACCT_ID);
    if (cell[strlen(cell) - 1] == '+' && in->layout.place[SACCT_RAW_ID] >= 0)
        cell = weft_sacct_cell(&in->layout, &in->row, SACCT_RAW_ID);
    size_t length = strcspn(cell, ".");
    snprintf(id, WEFT_JOB_ID_BYTES + 1, "%.*s", (int)length, cell);
    bool is_float = !strcmp(cell + length, ".0") && strspn(cell, "0123456789") == length;
    bool is_job = !cell[length] || (is_float && strcmp(id, in->last_job) != 0);
    snprintf(in->last_job, sizeof in->last_job, "%.*s", (int)sizeof in->last_job - 1, id);
    return is_job;
}

static weft_job_record times_of(const double *numbers) {
    double start = numbers[SACCT_START], end = numbers[SACCT_END];
    weft_job_record job = {
        .submit = numbers[SACCT_SUBMIT] >= 0 ? numbers[SACCT_SUBMIT] : numbers[SACCT_ELIGIBLE],
        .run = fmax(numbers[SACCT_ELAPSED], numbers[SACCT_SECONDS]),
        .estimate = fmax(numbers[SACCT_LIMIT], 60 * numbers[SACCT_MINUTES]),
    };
    if (job.run < 0 && start >= 0)
        job.run = end - start;
    if (start < 0 && end >= 0)
        start = end - job.run;
    job.wait = start >= 0 ? fmax(start - job.submit, 0) : -1;
    return job;
}

static int add_job(table *in) {
    const weft_sacct_layout *layout = &in->layout;
    weft_sacct_row *row = &in->row;
    char id[WEFT_JOB_ID_BYTES + 1];
    if (!read_id(in, id))
        return weft_trace_skip(in->trace, WEFT_SKIP_STEP);
    if (row->disputed)
        return weft_fail(WEFT_ERR_INPUT,
                         "this is ambiguous: free text holds the delimiter, and two readings fit, "
                         "in which %.*s is '%.40s' or '%.40s'; give sacct another --delimiter, or "
                         "--json",
                         (int)strcspn(row->disputed->headings, "|"), row->disputed->headings,
                         weft_sacct_cell(layout, row, row->disputed->use), row->rival);
    const char *state = weft_sacct_cell(layout, row, SACCT_STATE);
    bool no_end = layout->place[SACCT_END] >= 0 && in->numbers[SACCT_END] < 0;
    if (weft_is_unfinished(state) || (!*state && no_end))
        return weft_trace_skip(in->trace, WEFT_SKIP_UNFINISHED);
    weft_job_record job = times_of(in->numbers);
    job.id = id;
    job.cancelled = weft_begins_with(state, "CA");
    if (job.run > 0 && *id && id[strlen(id) - 1] == '+') // it could be a step, or any of an array
        return weft_fail(WEFT_ERR_INPUT, "the JobID %s is cut short; give sacct -P", id);
    if (weft_trace_repeats(in->trace, &job))
        return weft_trace_skip(in->trace, WEFT_SKIP_DUPLICATE);

    const char *resources = weft_sacct_text(layout, row, SACCT_RESOURCES);
    double hosts = in->numbers[SACCT_HOSTS], cores = in->numbers[SACCT_CORES];
    job.hosts = hosts > 0 ? hosts : resource_count(resources, "node=");
    job.cores = cores > 0 ? cores : resource_count(resources, "cpu=");
    WEFT_SCOPED char *host_list = weft_copy_text(weft_sacct_text(layout, row, SACCT_HOST_LIST));
    job.host_list = *host_list && !strchr(host_list, '+') ? host_list : NULL;
    job.name = weft_sacct_text(layout, row, SACCT_NAME);
    job.cluster = weft_sacct_text(layout, row, SACCT_CLUSTER);
    return weft_trace_add(in->trace, &job);
}

static bool is_ruler(const char *line) {
    return !line[strspn(line, "-:|+= ")] && strstr(line, "--");
}

// Reads the line in `record`, with any that continue it. `source` is where it is in the text.
static int read_line(table *in, char *source) {
    weft_sacct_split(&in->layout, in->record.items, &in->row);
    if (is_whole(in, &in->row, in->numbers))
        return add_job(in);
    const char *line = in->record.items, *heading = weft_find_sacct_header(line);
    if (heading && strcasestr(line, "JobID"))
        return name_columns(in, line, heading);
    if (is_ruler(line) && !in->layout.ruler && !*in->layout.delimiter &&
        !line[strspn(line, "- ")]) {
        source[in->record.count] = 0;
        in->layout.ruler = source;
    }
    if (is_ruler(line) || weft_is_empty_row(line) || weft_begins_with(line, "sacct: "))
        return WEFT_OK;
    if (join_lines(in))
        return add_job(in);
    line = in->record.items;
    if (weft_is_comment(line + strspn(line, " ")))
        return WEFT_OK;
    bool ends_in_free_text = in->last_free >= in->layout.needed && *in->last_job;
    if (ends_in_free_text && !looks_like_a_record(in)) {
        in->first_stray_line = in->stray_lines++ ? in->first_stray_line : in->text->line;
        return WEFT_OK;
    }
    WEFT_TRY(read_ragged(in, &in->row, in->numbers));
    return add_job(in);
}

static int read_first_line(table *in, char *line) {
    const char *heading = weft_find_sacct_header(line), *columns = in->trace->columns;
    if (heading)
        return name_columns(in, line, heading);
    if (!columns)
        return weft_fail(WEFT_ERR_INPUT,
                         "this looks like sacct's output without its header; name its columns, as "
                         "in --columns JobID,JobName,Submit,Elapsed,NNodes");
    in->headless = true;
    WEFT_TRY(name_columns(in, columns, ","));
    find_delimiter(&in->layout, line);
    count_unnamed_columns(in, line);
    append_line(&in->record, line);
    return read_line(in, line);
}

static void free_table(table *in) {
    weft_sacct_row_free(&in->row);
    weft_sacct_row_free(&in->ahead);
    free(in->record.items);
    free(in->line_ahead.items);
}

int weft_sacct_read(weft_trace *trace, weft_text *text, char *line) {
    WEFT_FREED_BY(free_table) table in = {.trace = trace, .text = text};
    in.layout.date_order = weft_find_date_order(line) ?: weft_find_date_order(text->rest);
    WEFT_TRY(read_first_line(&in, line));
    while (*text->rest) {
        char *source = text->rest;
        in.record.count = 0;
        text->rest = append_line(&in.record, source);
        text->line++;
        WEFT_TRY(read_line(&in, source));
    }
    if (in.stray_lines)
        weft_assume(&trace->assumptions,
                    "lines that are no records continue the free text of the job before them: %d, "
                    "from line %d",
                    in.stray_lines, in.first_stray_line);
    return WEFT_OK;
}
