// What Slurm's sacct prints: columns of fixed width, or with any delimiter between them.

#include "base/names.h"
#include "flow/files/cells.h"
#include "plan/replay/formats.h"

#define ADVICE "sacct -aXP -o JobID,JobName,State,Submit,Start,End,Elapsed,Timelimit,NNodes"

enum {
    ID,
    NAME,
    STATE,
    SUBMIT,
    START,
    END,
    ELAPSED,
    SECONDS,
    LIMIT,
    MINUTES,
    HOSTS,
    CORES,
    LIST,
    KINDS
};
enum { MOST_CELLS = 512, LONGEST_DELIMITER = 15 };

static const char *const headings[KINDS] = {
    "JobID|JobIDRaw",
    "JobName",
    "State",
    "Submit",
    "Start",
    "End",
    "Elapsed",
    "ElapsedRaw",
    "Timelimit",
    "TimelimitRaw",
    "NNodes|AllocNodes",
    "NCPUS|AllocCPUS",
    "NodeList",
};

// Users write these, and sacct does not escape a delimiter in them.
static const char free_text[] =
    "JobName|Comment|AdminComment|SystemComment|Constraints|Extra|SubmitLine|WorkDir";
static const char no_value[] = "|Unknown|None|UNLIMITED|Partition_Limit|INVALID";

typedef struct {
    char delimiter[LONGEST_DELIMITER + 1];
    const char *ruler; // the dashes under a header of fixed width, or NULL
    const char *date_order;
    int column[KINDS]; // or -1
    int named, width;  // columns with a name, and cells in a row
    weft_ints free_columns;
    weft_cells quoted;
    const char *cells[MOST_CELLS];
    int count;
    int wide, surplus; // a column taken to hold that many delimiters
    weft_names seen, programs;
} table;

static int kind_of(const char *heading) {
    int kind = 0;
    while (kind < KINDS && !weft_word_among(heading, headings[kind]))
        kind++;
    return kind;
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalpha((unsigned char)text[length]))
        length++;
    return length;
}

// A header has several of the headings that matter. A title may use their words too, but sets them
// apart with single blanks.
bool weft_is_sacct_header(const char *line) {
    int known = 0, others = 0;
    if (strchr(";#", *line))
        return false;
    for (size_t length; *line; line += WEFT_MAX(length, 1)) {
        char word[16] = "";
        length = word_length(line);
        memcpy(word, line, WEFT_MIN(length, sizeof word - 1));
        known += kind_of(word) < KINDS;
        others += kind_of(word) == KINDS && length && line[length] == ' ' &&
                  isalpha((unsigned char)line[length + 1]);
    }
    return known >= 2 && known > others;
}

// The delimiter is what follows the first heading or the first job's number. It is "" for blanks.
static void find_delimiter(table *in, const char *line) {
    while (isalnum((unsigned char)*line) || (*line && strchr("\"_.+ ", *line)))
        line++;
    size_t length = 0;
    while (length < LONGEST_DELIMITER && line[length] && !isalnum((unsigned char)line[length]) &&
           !strchr("\" ", line[length]))
        length++;
    memcpy(in->delimiter, line, length);
}

static void add_cell(table *in, const char *cell) {
    if (in->count < MOST_CELLS)
        in->cells[in->count++] = cell;
}

static void split_fixed(table *in, char *line) {
    size_t length = strlen(line);
    for (size_t from = 0, to; in->ruler[from]; from = to + (in->ruler[to] != 0)) {
        to = from + strspn(in->ruler + from, "-");
        line[WEFT_MIN(to, length)] = 0;
        add_cell(in, from < length ? weft_trim(line + from) : "");
    }
}

// With a spreadsheet's separators come its quotes. With any other, a quote is part of the cell.
static void split(table *in, char *line, const char *delimiter) {
    in->count = 0;
    if (!*delimiter || (!delimiter[1] && (*line == '"' || strchr(",;\t", *delimiter)))) {
        in->quoted.separator = *delimiter ? *delimiter : ' ';
        weft_cells_split(&in->quoted, line);
        for (size_t i = 0; i < in->quoted.starts.count; i++)
            add_cell(in, weft_cell(&in->quoted, (int)i));
        return;
    }
    for (char *end; (end = strstr(line, delimiter)); line = end + strlen(delimiter)) {
        *end = 0;
        add_cell(in, weft_trim(line));
    }
    add_cell(in, weft_trim(line));
}

static int name_columns(table *in) {
    memset(in->column, -1, sizeof in->column);
    for (int i = 0; i < in->count; i++) {
        int kind = kind_of(in->cells[i]);
        if (kind < KINDS && in->column[kind] < 0) {
            in->column[kind] = i;
            in->named = i + 1;
        }
        if (weft_word_among(in->cells[i], free_text))
            WEFT_PUSH(in->free_columns, i);
    }
    const int *at = in->column;
    bool timed = at[ELAPSED] >= 0 || at[SECONDS] >= 0 || (at[START] >= 0 && at[END] >= 0);
    const char *missing = at[ID] < 0                       ? "JobID"
                          : at[SUBMIT] < 0                 ? "Submit"
                          : at[HOSTS] < 0 && at[CORES] < 0 ? "NNodes"
                          : !timed                         ? "Elapsed"
                                                           : NULL;
    if (missing)
        return weft_fail(WEFT_ERR_INPUT, "there is no column %s; make the log with `" ADVICE "`",
                         missing);
    return WEFT_OK;
}

static const char *cell(const table *in, int kind) {
    int column = in->column[kind];
    return column < 0 ? "" : in->cells[column + (column > in->wide ? in->surplus : 0)];
}

// [DAYS-]HOURS:MINUTES:SECONDS, or MINUTES:SECONDS.
static bool scan_span(const char *text, double *seconds) {
    double days = 0, part;
    int parts = 0;
    bool has_days = false;
    for (*seconds = 0; isdigit((unsigned char)*text) && (text = weft_scan_number(text, &part));
         text++) {
        if (*text == '-' && !parts && !has_days) {
            has_days = true;
            days = part;
            continue;
        }
        *seconds = *seconds * 60 + part;
        parts++;
        if (*text != ':') {
            *seconds += days * 86400;
            return !*text && (parts == 3 || (parts == 2 && !has_days));
        }
    }
    return false;
}

// Without --noconvert, 1,536 nodes are 1.50K.
static bool scan_count(const char *text, double *count) {
    const char *unit = weft_scan_number(text, count);
    if (!unit || *count < 0)
        return false;
    if (!*unit)
        return *count == floor(*count);
    *count *= toupper((unsigned char)*unit) == 'K' ? 1 << 10 : 1 << 20;
    return weft_word_among(unit, "K|M");
}

static int read_values(const table *in, double values[KINDS]) {
    for (int kind = SUBMIT; kind < LIST; kind++) {
        const char *text = cell(in, kind);
        const char *fault = NULL, *example = "2025-01-31T13:45:00";
        values[kind] = -1;
        if (weft_word_among(text, no_value))
            continue;
        if (kind <= END) {
            fault = weft_scan_moment(text, in->date_order, &values[kind]);
        } else {
            bool span = kind == ELAPSED || kind == LIMIT;
            example = span ? "1-02:30:00" : "16";
            if (!(span ? scan_span : scan_count)(text, &values[kind]))
                fault = span ? "not a length of time" : "not a count";
        }
        if (fault)
            return weft_fail(WEFT_ERR_INPUT, "%.*s is '%.40s': %s; it should be like %s",
                             (int)word_length(headings[kind]), headings[kind], text, fault,
                             example);
    }
    return WEFT_OK;
}

// A row with too many cells has delimiters in its free text: those that leave the rest readable.
static int align(table *in, double values[KINDS]) {
    for (in->surplus = in->count - in->width; in->surplus > 0; in->surplus--) {
        for (size_t i = 0; i < in->free_columns.count; i++) {
            in->wide = in->free_columns.items[i];
            if (!read_values(in, values))
                return WEFT_OK;
        }
    }
    in->surplus = 0;
    return read_values(in, values);
}

// Logs joined from several queries repeat jobs. A requeued job has another start.
static bool seen_before(table *in, const double values[KINDS]) {
    WEFT_SCOPED char *key =
        weft_format("%s %.0f %.0f", cell(in, ID), values[SUBMIT], values[START]);
    int known = in->seen.count;
    return weft_names_add(&in->seen, key) < known;
}

static int read_row(weft_trace *trace, table *in) {
    while (in->quoted.separator == '\t' && in->count < in->named) // the line has been trimmed
        add_cell(in, "");
    if (in->count < in->named)
        return weft_fail(WEFT_ERR_INPUT, "this has %d columns, and needs %d", in->count, in->named);
    in->width = in->width ? in->width : in->count;
    in->surplus = 0;
    if (kind_of(cell(in, ID)) == ID)
        return WEFT_OK;
    if (!isdigit((unsigned char)*cell(in, ID)))
        return weft_not_a_job(cell(in, ID));
    double values[KINDS];
    WEFT_TRY(align(in, values));
    const char *id = cell(in, ID), *state = cell(in, STATE), *name = cell(in, NAME);
    if (strchr(id, '.'))
        return weft_trace_skip(trace, WEFT_SKIP_STEP);
    if (id[strlen(id) - 1] == '+') // it could be a step, or any of several tasks of an array
        return weft_fail(WEFT_ERR_INPUT, "the JobID %.40s is cut short; give sacct -P", id);
    if (weft_word_among(state, "PENDING|RUNNING|SUSPENDED") ||
        (!*state && in->column[END] >= 0 && values[END] < 0))
        return weft_trace_skip(trace, WEFT_SKIP_UNFINISHED);
    if (seen_before(in, values))
        return weft_trace_skip(trace, WEFT_SKIP_DUPLICATE);
    double run = WEFT_MAX(values[ELAPSED], values[SECONDS]);
    weft_job_record record = {
        .id = id,
        .submit = values[SUBMIT],
        .run = run < 0 && values[START] >= 0 ? values[END] - values[START] : run,
        .estimate = WEFT_MAX(values[LIMIT], 60 * values[MINUTES]),
        .hosts = values[HOSTS],
        .cores = values[CORES],
        .name = name,
        .host_list = *cell(in, LIST) ? cell(in, LIST) : NULL,
        .wait = values[START] - values[SUBMIT],
        .cancelled = weft_begins_with(state, "CA"),
    };
    return weft_trace_add(trace, &record);
}

static int read_table(weft_trace *trace, weft_text *text, char *line, table *in) {
    bool header = weft_is_sacct_header(line);
    if (!header && !trace->columns)
        return weft_fail(WEFT_ERR_INPUT,
                         "this looks like sacct's output without its header; name its columns, as "
                         "in --columns JobID,JobName,Submit,Elapsed,NNodes");
    in->date_order = weft_find_date_order(line) ?: weft_find_date_order(text->rest);
    find_delimiter(in, line);
    WEFT_SCOPED char *names = weft_copy_text(header ? line : trace->columns);
    split(in, names, header ? in->delimiter : ",");
    in->width = header ? in->count : 0;
    WEFT_TRY(name_columns(in));
    if (!header) {
        split(in, line, in->delimiter);
        WEFT_TRY(read_row(trace, in));
    }
    for (char *untrimmed; untrimmed = text->rest, (line = weft_text_line(text));) {
        if (weft_is_empty_row(line) || weft_is_comment(line))
            continue;
        if (!line[strspn(line, "- ")]) {
            in->ruler = *in->delimiter ? NULL : line;
            continue;
        }
        in->count = 0;
        if (in->ruler)
            split_fixed(in, untrimmed);
        else
            split(in, line, in->delimiter);
        WEFT_TRY(read_row(trace, in));
    }
    return WEFT_OK;
}

int weft_sacct_read(weft_trace *trace, weft_text *text, char *line) {
    table in = {0};
    int failure = read_table(trace, text, line, &in);
    weft_cells_free(&in.quoted);
    weft_names_free(&in.seen);
    weft_names_free(&in.programs);
    free(in.free_columns.items);
    return failure;
}
