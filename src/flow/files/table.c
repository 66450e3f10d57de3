// Reads traffic: a table with a heading that names its columns, or a square matrix of bytes. Lines
// above either are a title.

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/setting.h"
#include "fabric/fabric.h"
#include "fabric/text.h"
#include "flow/files/cells.h"
#include "flow/files/formats.h"
#include "flow/traffic.h"

enum { SOURCE, DESTINATION, BYTES, MESSAGES, START, COLUMNS };

static const char *const headings[COLUMNS] = {
    "src|source|from|sender|src_rank|source_rank",
    "dst|dest|destination|to|receiver|target|dst_rank|dest_rank", "bytes|size", "messages",
    "start"};

// The words from which people make other headings for `start`, as in `Begin time (ms)`.
static const char start_words[] = "start|starts|started|starttime|begin|release|arrival|ready";
static const char time_words[] = "time|timestamp|ts|t|at|when|offset|delay";
static const char other_times[] = "end|finish|stop|total|mean|avg|min|max|elapsed|duration|wait|"
                                  "transfer|recv|receive|comm|mpi|byte|bytes";

typedef struct {
    weft_text *text;
    const weft_fabric *fabric;
    weft_traffic *traffic;
    weft_cells *cells;
    enum { TITLE, TABLE, MATRIX } part;
    int columns[COLUMNS], width; // where each column is, or -1; and how many cells a row has
    int rows;                    // of the matrix
    bool labelled;               // the matrix has the ranks above it and to its left
    bool by_rank;
    double time_unit; // seconds, for a start that has no unit of its own
} reader;

static int read_share(reader *state, const char *comment) {
    comment += strspn(comment, "#\" \t");
    char value[32] = "";
    int used = 0;
    if (weft_begins_with(comment, "share"))
        sscanf(comment + strlen("share"), " = %n%31[^\n]", &used, value);
    if (!used)
        return WEFT_OK;
    if (value[0] == '0' && value[1] == ',')
        value[1] = '.';
    double *share = &state->traffic->share;
    const char *rest = weft_scan_number(value, share);
    if (rest && *rest == '%')
        *share /= 100;
    if (!rest || *share < 0 || *share > 1)
        return weft_text_fail(state->text, "the share '%s' must be from 0 to 1", value);
    state->traffic->has_share = true;
    return WEFT_OK;
}

static int read_bytes(const reader *state, const char *cell, double *bytes) {
    char plain[64];
    uint64_t size;
    long whole;
    if (weft_scan_whole(cell, &whole)) {
        *bytes = (double)whole;
        return WEFT_OK;
    }
    if (*cell == '-')
        return weft_text_fail(state->text, "the size '%.40s' is negative", cell);
    WEFT_TEXT_TRY(state->text, weft_plain_number(cell, state->cells->separator, true, plain));
    WEFT_TEXT_TRY(state->text, weft_parse_bytes(plain, &size));
    *bytes = (double)size;
    return WEFT_OK;
}

// A number is a rank, and anything else a host.
static int read_end(reader *state, const char *cell, int *rank) {
    char plain[64];
    double number;
    const char *rest = NULL;
    if (weft_names_find(&state->fabric->host_names, cell) < 0 || !cell[strspn(cell, "0123456789")])
        rest = weft_plain_number(cell, state->cells->separator, true, plain)
                   ? NULL
                   : weft_scan_number(plain, &number);
    if (rest && !*rest && !strchr(cell, 'x')) {
        if (number < 0 || number >= WEFT_MAX_RANKS || number != (int)number)
            return weft_text_fail(state->text, "the rank '%s' must be a whole number from 0 to %d",
                                  cell, WEFT_MAX_RANKS - 1);
        *rank = (int)number;
        state->by_rank = true;
    } else {
        WEFT_TEXT_TRY(state->text, weft_fabric_host(state->fabric, cell, rank));
        state->traffic->by_host = true;
    }
    if (state->by_rank && state->traffic->by_host)
        return weft_text_fail(state->text, "'%.60s': give either ranks or hosts, not both", cell);
    return WEFT_OK;
}

static bool is_first_spelling(const char *cell, int column) {
    return weft_find_choice(cell, headings[column], "") == 0;
}

// Returns how many of the three columns that a table must have this line names. In a sentence,
// `from` and `to` name none.
static int find_columns(const weft_cells *cells, int *columns) {
    int found = 0, known = 0;
    for (int column = 0; column < COLUMNS; column++) {
        columns[column] = -1;
        for (int i = cells->count - 1; i >= 0; i--) {
            if (weft_word_among(weft_cell(cells, i), headings[column]) &&
                !is_first_spelling(weft_cell(cells, columns[column]), column))
                columns[column] = i;
        }
        found += column <= BYTES && columns[column] >= 0;
        known += columns[column] >= 0;
    }
    bool sentence = cells->separator == ' ' && known < cells->count &&
                    !strcasecmp(weft_cell(cells, columns[SOURCE]), "from");
    return sentence ? 0 : found;
}

static int find_time_column(const weft_cells *cells, const char *words) {
    for (int i = 0; i < cells->count; i++) {
        const char *cell = weft_cell(cells, i);
        if (weft_has_word(cell, words) && !weft_has_word(cell, other_times))
            return i;
    }
    return -1;
}

static int read_time_unit(reader *state, const char *heading) {
    static const char *const units[] = {"ms|msec|millis|milliseconds",
                                        "us|usec|micros|microseconds", "ns|nsec|nanos|nanoseconds"};
    if (weft_has_word(heading, "cycle|cycles|tick|ticks|step|round|minutes|h|hours|ps|date"))
        return weft_text_fail(state->text, "give the column '%.40s' in s, ms, us or ns", heading);
    state->time_unit = strstr(heading, "µs") ? 1e-6 : 1;
    for (size_t i = 0; i < WEFT_COUNT(units); i++) {
        if (weft_has_word(heading, units[i]))
            state->time_unit = 1 / pow(1000, (double)i + 1);
    }
    return WEFT_OK;
}

static int find_start(reader *state) {
    int *start = &state->columns[START];
    if (*start >= 0)
        return WEFT_OK;
    *start = find_time_column(state->cells, start_words);
    if (*start < 0)
        *start = find_time_column(state->cells, time_words);
    if (*start < 0)
        return WEFT_OK;
    const char *heading = weft_cell(state->cells, *start);
    WEFT_TRY(read_time_unit(state, heading));
    weft_assume(&state->traffic->assumptions,
                "the column '%.40s' is taken for each message's start, in units of %g s", heading,
                state->time_unit);
    return WEFT_OK;
}

// Other columns are ignored, and the result says so.
static int check_heading(reader *state) {
    WEFT_TRY(find_start(state));
    for (int i = 0; i < state->cells->count; i++) {
        const char *cell = weft_cell(state->cells, i);
        bool used = false;
        for (int column = 0; column < COLUMNS; column++) {
            if (i != state->columns[column] && is_first_spelling(cell, column))
                return weft_text_fail(state->text, "the heading has two columns named %s", cell);
            used |= i == state->columns[column];
        }
        if (!used && *cell)
            weft_assume(&state->traffic->assumptions, "the column '%.40s' is ignored", cell);
    }
    return WEFT_OK;
}

static int read_message(reader *state) {
    const char *cells[COLUMNS];
    weft_demand message = {0};
    for (int column = 0; column < COLUMNS; column++) {
        cells[column] = weft_cell(state->cells, state->columns[column]);
        if (column <= BYTES && !*cells[column])
            return weft_text_fail(state->text, "a row needs src, dst and bytes");
    }
    if (weft_word_among(cells[BYTES], headings[BYTES])) // files joined end to end
        return WEFT_OK;
    if (state->cells->count > state->width)
        return weft_text_fail(state->text, "this row has %d cells, but the heading has %d",
                              state->cells->count, state->width);
    WEFT_TRY(read_end(state, cells[SOURCE], &message.source));
    WEFT_TRY(read_end(state, cells[DESTINATION], &message.destination));
    WEFT_TRY(read_bytes(state, cells[BYTES], &message.bytes));
    double count;
    if (*cells[MESSAGES] && read_bytes(state, cells[MESSAGES], &count))
        return weft_text_fail(state->text, "'%.40s' is not a number of messages", cells[MESSAGES]);
    if (*cells[START]) {
        char plain[64];
        WEFT_TEXT_TRY(state->text,
                      weft_plain_number(cells[START], state->cells->separator, false, plain));
        WEFT_TEXT_TRY(state->text, weft_parse_duration(plain, &message.start));
        bool has_unit = isalpha((unsigned char)plain[strlen(plain) - 1]);
        message.start *= has_unit ? 1 : state->time_unit;
    }
    WEFT_TEXT_TRY(state->text, weft_traffic_add(state->traffic, message));
    return WEFT_OK;
}

static int fail_square(const reader *state, const char *what, int count) {
    return weft_text_fail(state->text,
                          "a matrix must be square, but has %d columns and then %d %s; a list of "
                          "messages needs the heading src,dst,bytes",
                          state->width, count, what);
}

static int read_matrix_row(reader *state) {
    if (state->cells->count - state->labelled != state->width)
        return fail_square(state, "columns", state->cells->count - state->labelled);
    if (state->rows == state->width)
        return fail_square(state, "rows or more", state->rows + 1);
    for (int column = 0; column < state->width; column++) {
        weft_demand message = {.source = state->rows, .destination = column};
        const char *cell = weft_cell(state->cells, column + state->labelled);
        WEFT_TRY(read_bytes(state, cell, &message.bytes));
        if (message.bytes > 0)
            WEFT_TEXT_TRY(state->text, weft_traffic_add(state->traffic, message));
    }
    state->traffic->ranks = state->width;
    state->rows++;
    return WEFT_OK;
}

// One bad cell must not turn a matrix's first row into a title.
static bool is_mostly_numbers(const weft_cells *cells) {
    int numbers = 0;
    for (int i = 0; i < cells->count; i++) {
        const char *cell = weft_cell(cells, i);
        numbers += isdigit((unsigned char)cell[*cell == '-']) && !strpbrk(cell + 1, ":/-");
    }
    return 2 * numbers > cells->count;
}

// Labels count up by one, after a corner that is empty or a word.
static bool is_labels(const weft_cells *cells) {
    long first = 0, label;
    unsigned char corner = *weft_cell(cells, 0);
    bool counting = (!corner || isalpha(corner)) && weft_scan_whole(weft_cell(cells, 1), &first);
    for (int i = 2; counting && i < cells->count; i++)
        counting = weft_scan_whole(weft_cell(cells, i), &label) && label == first + i - 1;
    return counting;
}

// `start` is the line with its indentation.
static int read_title(reader *state, const char *start, const char *line) {
    state->cells->separator = weft_guess_separator(line);
    bool indented = *start == '\t' && state->cells->separator == '\t';
    if (indented)
        weft_cells_split(state->cells, start);
    if (!indented || !is_labels(state->cells))
        weft_cells_split(state->cells, line + (*line == '#')); // a heading may be a comment
    int found = find_columns(state->cells, state->columns);
    if (found == 3) {
        state->part = TABLE;
        state->width = state->cells->count;
        state->time_unit = 1;
        weft_names_free(&state->traffic->assumptions); // of a title that looked like a heading
        return check_heading(state);
    }
    if (*line == '#')
        return WEFT_OK;
    if (found == 2 && state->cells->separator != ' ')
        return weft_text_fail(state->text, "the heading needs the columns src, dst and bytes");
    bool last_line = !*state->text->rest; // a matrix of one cell
    if ((state->cells->count <= 1 && !last_line) || !is_mostly_numbers(state->cells))
        return WEFT_OK;
    state->part = MATRIX;
    state->labelled = is_labels(state->cells);
    state->width = state->cells->count - state->labelled;
    return state->labelled ? WEFT_OK : read_matrix_row(state);
}

// What was taken for the heading is only a title if another follows before any row.
static bool is_another_heading(const reader *state, const char *line) {
    if (state->part != TABLE || state->traffic->messages.count)
        return false;
    WEFT_FREED_BY(weft_cells_free) weft_cells cells = {.separator = weft_guess_separator(line)};
    weft_cells_split(&cells, line);
    return find_columns(&cells, (int[COLUMNS]){0}) == 3;
}

int weft_read_traffic_table(weft_text *text, const weft_fabric *fabric, weft_traffic *traffic) {
    WEFT_FREED_BY(weft_cells_free) weft_cells cells = {0};
    reader state = {text, fabric, traffic, &cells, .part = TITLE};
    for (char *line, *start; (start = text->rest, line = weft_text_line(text));) {
        bool comment = weft_is_comment(line + (*line == '"'));
        if (comment) {
            WEFT_TRY(read_share(&state, line));
            traffic->partial |=
                weft_find_choice(line + strspn(line, "#\" "), "partial", ":,;\"") == 0;
        }
        if (*start == '\t' && state.part == TABLE && cells.separator == '\t')
            line = start; // the first cell is empty
        if (state.part == TITLE || (!comment && is_another_heading(&state, line))) {
            WEFT_TRY(read_title(&state, start, line));
        } else if (!comment) {
            for (char *tab = line; cells.separator == ' ' && (tab = strchr(tab, '\t'));)
                *tab = ' ';
            weft_cells_split(&cells, line);
            if (cells.count)
                WEFT_TRY(state.part == TABLE ? read_message(&state) : read_matrix_row(&state));
        }
    }
    if (state.part == TITLE)
        return weft_fail(WEFT_ERR_INPUT,
                         "%s has neither the heading src,dst,bytes nor a square matrix of bytes",
                         text->name);
    if (state.part == MATRIX && state.rows != state.width)
        return fail_square(&state, "rows", state.rows);
    return WEFT_OK;
}
