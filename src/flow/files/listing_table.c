// Reads the tables of squeue and sinfo. Slurm quotes nothing, so free text such as a job's name may
// hold the separator, and between blanks an empty cell leaves no trace.

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "fabric/text.h"
#include "flow/files/cells.h"
#include "flow/files/listing.h"

enum { ID, HOSTS, STATE, CLASS, COMMENT, AVAILABLE, CPUS, COLUMNS, LONGEST_TITLE = 20 };

// Of several names for a column, the earliest here counts.
static const char *const headings[COLUMNS] = {
    "jobid|job_id|job id|stepid",
    "nodelist|nodelist(reason)|node_list|hostlist|hostnames|hostname|nodename|hosts|host|node",
    "state|statecompact|statelong|st|status",
    "class",
    "comment",
    "avail",
    "cpus(a/i/o/t)",
};
static const char free_text[] = "name|jobname|comment|reason|command|work_dir|features|wckey";
static const char default_of_squeue[] = "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)";
static const char default_of_sinfo[] = "PARTITION AVAIL TIMELIMIT NODES STATE NODELIST";

typedef struct {
    weft_text *text;
    weft_listing *listing;
    weft_cells cells;
    int columns[COLUMNS], width; // where each is, or -1; and how many the heading has
    int first_free, last_free;   // the columns of free text; `width` and -1 if there are none
    bool foreign;                // a state is not one of Slurm's
} table;

static int find_column(const weft_cells *cells, const char *names) {
    int found = -1, best = INT32_MAX;
    for (int i = 0; i < cells->count; i++) {
        int choice = weft_find_choice(weft_cell(cells, i), names, "");
        if (choice >= 0 && choice < best) {
            best = choice;
            found = i;
        }
    }
    return found;
}

// A reason in brackets may hold blanks, and the hosts of other jobs.
static void hide_reason(char *line) {
    for (char *reason = line; (reason = strstr(reason, " ("));) {
        reason += strlen(" (");
        size_t length = strcspn(reason, "()");
        bool in_one_column = !memmem(reason, length, "  ", 2);
        if (reason[length] == ')' && in_one_column)
            memset(reason, '_', length);
    }
}

static void split(table *in, char *line) {
    if (in->cells.separator == ' ') {
        for (char *odd = line; (odd = strpbrk(odd, "\t\""));)
            *odd = ' ';
        hide_reason(line);
    }
    weft_cells_split(&in->cells, line);
}

static bool read_heading(table *in, const char *line) {
    weft_cells *cells = &in->cells;
    cells->separator = weft_guess_separator(line);
    weft_cells_split(cells, line);
    for (int column = 0; column < COLUMNS; column++)
        in->columns[column] = find_column(cells, headings[column]);
    bool summary = find_column(cells, "nodes(a/i/o/t)|nodes(a/i)|timestamp") >= 0;
    bool has_state = in->columns[STATE] >= 0 || in->columns[CPUS] >= 0;
    if (in->columns[HOSTS] < 0 || (in->columns[ID] < 0 && !has_state && !summary))
        return false;
    in->first_free = in->width = cells->count;
    in->last_free = -1;
    for (int i = 0; i < cells->count; i++) {
        if (weft_word_among(weft_cell(cells, i), free_text)) {
            in->first_free = WEFT_MIN(in->first_free, i);
            in->last_free = i;
        }
    }
    if (in->columns[ID] >= 0)
        in->listing->kind = WEFT_JOB_LISTING;
    else if (in->columns[STATE] < 0)
        *in->listing = (weft_listing){WEFT_NODE_LISTING, .stateless = !has_state};
    return true;
}

// The heading that --noheader left out, if a line looks like a row under it; or NULL.
static const char *missing_heading(table *in, const char *line) {
    WEFT_SCOPED char *copy = weft_copy_text(line);
    const weft_cells *cells = &in->cells;
    in->cells.separator = ' ';
    split(in, copy);
    if (cells->count >= 8 && isdigit((unsigned char)*line) &&
        weft_is_job_state(weft_cell(cells, cells->count - 4)))
        return default_of_squeue;
    bool partition = weft_word_among(weft_cell(cells, 1), "up|down|drain|inact");
    return partition && weft_is_node_state(weft_cell(cells, 4)) ? default_of_sinfo : NULL;
}

// Says whether the table is Slurm's, and leaves the text at its first row.
static bool find_heading(table *in) {
    weft_text *text = in->text;
    for (int seen = 0; seen < LONGEST_TITLE && *text->rest;) {
        WEFT_SCOPED char *next = weft_format("%.*s", (int)strcspn(text->rest, "\r\n"), text->rest);
        const char *assumed = missing_heading(in, weft_trim(next));
        if (assumed)
            return read_heading(in, assumed);
        const char *start = text->rest, *line = weft_text_line(text);
        if (read_heading(in, *start == '\t' ? start : line)) // pandas gives its index no heading
            return true;
        seen += line[strspn(line, ",;\t")] != 0;
    }
    return false;
}

static bool is_state(const char *word) {
    return weft_is_job_state(word) || weft_is_node_state(word);
}

// How many places to the right of their headings the cells from the state to the hosts lie. Where
// free text stands on both sides of them, only the state shows that.
static int find_shift(const table *in, int column, int *shift) {
    int extra = in->cells.count - in->width, state = in->columns[STATE], fits = 0;
    *shift = 0;
    if (extra <= 0 || column <= in->first_free)
        return WEFT_OK;
    *shift = extra;
    if (column > in->last_free)
        return WEFT_OK;
    for (int tried = 0; state > in->first_free && tried <= extra; tried++) {
        if (is_state(weft_cell(&in->cells, state + tried))) {
            *shift = tried;
            fits++;
        }
    }
    if (fits != 1)
        return weft_text_fail(in->text, "free text has shifted this row's columns; print the hosts "
                                        "and the state before names and comments");
    return WEFT_OK;
}

static int pick_cells(const table *in, const char **cells) {
    for (int column = 0; column < COLUMNS; column++) {
        int place = in->columns[column], shift = 0;
        if (column != COMMENT)
            WEFT_TRY(find_shift(in, place, &shift));
        cells[column] = place < 0 ? NULL : weft_cell(&in->cells, place + shift);
    }
    // An empty cell before the last, such as RESERVATION under sinfo --long, left no trace.
    int last = in->cells.count - 1;
    bool is_short = in->cells.separator == ' ' && last < in->width - 1;
    if (is_short && in->columns[HOSTS] == in->width - 1 && last > in->columns[STATE] &&
        isalpha((unsigned char)*weft_cell(&in->cells, last)))
        cells[HOSTS] = weft_cell(&in->cells, last);
    return WEFT_OK;
}

// With commas between the cells and no quotes, a list of hosts falls into several.
static char *rejoin_hosts(const table *in) {
    weft_chars list = {0};
    for (int i = in->columns[HOSTS]; i < in->cells.count; i++) {
        const char *cell = weft_cell(&in->cells, i);
        WEFT_EXTEND(list, cell, strlen(cell));
        WEFT_PUSH(list, i + 1 < in->cells.count ? ',' : 0);
    }
    return list.items;
}

// Between blanks, the empty list of a job that waits leaves its state one place to the left.
static bool waits_without_hosts(const table *in) {
    int state = in->columns[STATE];
    bool is_short = in->cells.separator == ' ' && in->cells.count < in->width;
    return is_short && in->columns[HOSTS] < state &&
           weft_word_among(weft_cell(&in->cells, state - 1), "PD|PENDING");
}

// From the counts of processors that are allocated, idle, other and in all. Those of several hosts
// may not show which of them are idle.
static const char *state_from_cpus(table *in, const char *counts, const char *hosts) {
    const char *idle = strchr(counts, '/'), *total = strrchr(counts, '/');
    long idle_count = idle ? strtol(idle + 1, NULL, 10) : 0;
    if (idle_count && idle_count == strtol(total + 1, NULL, 10))
        return "idle";
    in->listing->stateless |= idle_count && strpbrk(hosts, "[,");
    return "mixed";
}

static int read_row(table *in, char *line) {
    weft_listing *listing = in->listing;
    const char *cells[COLUMNS];
    split(in, line);
    bool heading_again = find_column(&in->cells, headings[HOSTS]) == in->columns[HOSTS];
    if (in->cells.count < 2 || heading_again || weft_begins_with(line, "CLUSTER:|--|# "))
        return WEFT_OK;
    if (waits_without_hosts(in))
        return WEFT_OK;
    bool parted = in->cells.separator == ',' && in->cells.count > in->width &&
                  in->columns[HOSTS] == in->width - 1 &&
                  (in->columns[STATE] < 0 || is_state(weft_cell(&in->cells, in->columns[STATE])));
    WEFT_SCOPED char *hosts = parted ? rejoin_hosts(in) : NULL;
    if (parted)
        in->cells.count = in->width;
    WEFT_TRY(pick_cells(in, cells));
    const char *state = cells[STATE];
    if (!state && cells[CPUS])
        state = state_from_cpus(in, cells[CPUS], cells[HOSTS]);
    if (state && !*state && !*cells[HOSTS]) // a total
        return WEFT_OK;
    if (state && !*cells[HOSTS] && weft_word_among(state, "R|RUNNING"))
        return weft_text_fail(in->text, "this job is running, but its hosts are missing");
    if (state && !listing->kind)
        listing->kind = weft_is_node_state(state) ? WEFT_NODE_LISTING : WEFT_JOB_LISTING;
    bool of_jobs = listing->kind == WEFT_JOB_LISTING;
    if (state && !(of_jobs ? weft_is_job_state(state) : weft_is_node_state(state))) {
        in->foreign = true;
        if (in->columns[ID] >= 0 && in->columns[CLASS] < 0)
            return weft_text_fail(in->text, "'%.40s' is not the state of a job", state);
    }
    bool closed =
        !of_jobs && cells[AVAILABLE] && weft_begins_with(cells[AVAILABLE], "down|drain|inact");
    weft_listing_add(listing, in->text->line,
                     (weft_listing_fields){cells[ID], hosts ?: cells[HOSTS],
                                           closed ? "down" : state, cells[CLASS],
                                           cells[COMMENT] ? line : NULL});
    return WEFT_OK;
}

int weft_listing_read_table(weft_text *text, weft_listing *listing) {
    table in = {.text = text, .listing = listing};
    int failure = WEFT_OK;
    bool found = find_heading(&in);
    for (char *line, *start; found && !failure && !in.foreign && *(start = text->rest);) {
        line = weft_text_line(text);
        failure = read_row(&in, in.cells.separator == '\t' ? start : line);
    }
    weft_cells_free(&in.cells);
    if (in.foreign)
        weft_listing_free(listing);
    return failure;
}
