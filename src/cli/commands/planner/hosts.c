// Files of hosts and of jobs. What Slurm printed is read as a listing. In any other file, a row is
// host lists, with a job's class before or after them. Under a heading it may have other columns
// too. What is above a heading is a title.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"
#include "fabric/text.h"
#include "flow/files/cells.h"
#include "flow/files/listing.h"
#include "flow/traffic.h"
#include "plan/allocate.h"

typedef struct {
    const weft_fabric *fabric;
    weft_ints *hosts;
    bool by_rank;
    bool only_idle;
    weft_listed_jobs *jobs; // if the rows are jobs
    weft_cells cells;
    int width, host_column, class_column, state_column, rank_column; // from the heading
    char state[32];                                                  // of the first row
} reader;

static int find_cell(const weft_cells *cells, const char *words) {
    int found = cells->count - 1;
    while (found >= 0 && !weft_word_among(weft_cell(cells, found), words))
        found--;
    return found;
}

static int cells_of_hosts(const reader *in, const weft_cells *cells) {
    int count = 0;
    for (int i = 0; i < cells->count; i++) {
        const char *cell = weft_cell(cells, i);
        WEFT_SCOPED char *first = weft_format("%.*s", (int)strcspn(cell, ".,"), cell);
        const weft_names *names = &in->fabric->host_names;
        count += strchr(cell, '[') || weft_names_find(names, cell) >= 0 ||
                 weft_names_find(names, first) >= 0;
    }
    return count;
}

static bool read_heading(reader *in, const char *line) {
    WEFT_FREED_BY(weft_cells_free) weft_cells cells = {.separator = weft_guess_separator(line)};
    weft_cells_split(&cells, line);
    int hosts = find_cell(&cells, "nodelist|nodelist(reason)|hostlist|hostname|hostnames");
    if (hosts < 0) // beside a list, Slurm's NODES is a number
        hosts = find_cell(&cells, "host|hosts|node|nodes");
    int class = in->jobs ? find_cell(&cells, "class") : -1;
    bool moved = in->hosts->count && hosts != in->host_column;
    if ((in->jobs ? class : hosts) < 0 || moved || cells_of_hosts(in, &cells))
        return false;
    in->cells.separator = cells.separator;
    in->width = hosts >= 0 && cells.count > 1 + (class >= 0) ? cells.count : 0;
    in->host_column = hosts;
    in->class_column = class;
    in->state_column = find_cell(&cells, "state|status|st");
    in->rank_column = in->by_rank ? find_cell(&cells, "rank|ranks|slots|tasks|count|np|ppn") : -1;
    return true;
}

// Cuts a row into the heading's columns, if it has further ones and the row fits them.
static bool fits_heading(reader *in, const char *line) {
    if (!in->width)
        return false;
    weft_cells_split(&in->cells, line);
    if (in->cells.separator == ' ')
        return in->cells.count == in->width && cells_of_hosts(in, &in->cells) <= 1;
    return in->cells.count <= in->width && *weft_cell(&in->cells, in->host_column);
}

// Other columns are ignored, but not those that could change what the row means.
static int check_columns(reader *in) {
    const char *state = weft_cell(&in->cells, in->state_column);
    if (!in->hosts->count)
        snprintf(in->state, sizeof in->state, "%s", state);
    if (strncasecmp(in->state, state, sizeof in->state - 1))
        return weft_fail(WEFT_ERR_INPUT,
                         "this row is '%.30s' and the first is '%s'; keep only those that count",
                         state, in->state);
    if (in->rank_column >= 0)
        return weft_fail(WEFT_ERR_INPUT, "list the hosts in the order of their ranks, with no "
                                         "column of ranks or slots; see --ranks-per-host");
    return WEFT_OK;
}

// Makes blanks of the quotes and separators round host lists, and of an mpiexec's `slots=4`.
static char *plain_row(const reader *in, char *row) {
    int depth = 0;
    for (char *at = row; *at; at++) {
        depth += (*at == '[') - (*at == ']');
        if (!depth && strchr("\",;|\t`", *at))
            *at = ' ';
    }
    for (char *at = row; !in->by_rank && (at = strchr(at, ' ')); at++) {
        size_t length = strcspn(at + 1, " ");
        if (memchr(at + 1, '=', length))
            memset(at + 1, ' ', length);
    }
    return weft_trim(row);
}

// The job's hosts are those from `first` on.
static void add_job(reader *in, size_t first, weft_listed_job job) {
    WEFT_EXTEND(job.hosts, in->hosts->items + first, in->hosts->count - first);
    WEFT_PUSH(*in->jobs, job);
}

static int read_job(reader *in, char *row) {
    char *word = strrchr(row, ' '), *list = row;
    if (!word)
        return weft_fail(WEFT_ERR_INPUT, "expected hosts and a class, as in h[0-3] sensitive");
    if (weft_begins_with(row, "sensitive |insensitive "))
        word = strsep(&list, " ");
    else
        *word++ = 0;
    size_t first = in->hosts->count;
    weft_class class;
    WEFT_TRY(weft_fabric_hosts(in->fabric, list, in->hosts));
    WEFT_TRY(weft_class_find(word, &class));
    add_job(in, first, (weft_listed_job){.class = class, .has_class = true});
    return WEFT_OK;
}

static int read_row(reader *in, char *line) {
    WEFT_SCOPED char *chosen = NULL;
    if (fits_heading(in, line)) {
        WEFT_TRY(check_columns(in));
        line = chosen = weft_format("%s %s", weft_cell(&in->cells, in->host_column),
                                    weft_cell(&in->cells, in->class_column));
    }
    line = plain_row(in, line);
    return in->jobs && *line ? read_job(in, line) : weft_fabric_hosts(in->fabric, line, in->hosts);
}

// Slurm may have nodes that are not in this network. Adds their number to `*foreign`.
static int take_listed_row(reader *in, const weft_listing_row *row, long *foreign) {
    WEFT_SCOPED weft_chars names = {0};
    WEFT_TRY(weft_hostlist_read(row->hosts, &names));
    size_t first = in->hosts->count;
    weft_each_name (name, names) {
        int host;
        if (weft_fabric_host(in->fabric, name, &host))
            ++*foreign;
        else
            WEFT_PUSH(*in->hosts, host);
    }
    if (in->hosts->count + *foreign > WEFT_MAX_RANKS)
        return weft_fail(WEFT_ERR_INPUT, "this is over the limit of %d names", WEFT_MAX_RANKS);
    if (!in->jobs || in->hosts->count == first)
        return WEFT_OK;
    weft_listed_job job = {
        .class = WEFT_INSENSITIVE, .has_class = row->class, .paused = row->paused};
    if (row->class)
        WEFT_TRY(weft_class_find(row->class, &job.class));
    job.id = row->id ? weft_copy_text(row->id) : NULL;
    add_job(in, first, job);
    return WEFT_OK;
}

static int take_listing(reader *in, weft_text *text, const weft_listing *listing) {
    bool of_jobs = listing->kind == WEFT_JOB_LISTING;
    if (in->jobs && !of_jobs)
        return weft_fail(WEFT_ERR_INPUT, "%s lists nodes, not jobs; see --free", text->name);
    if (in->only_idle && of_jobs)
        return weft_fail(WEFT_ERR_INPUT, "%s lists jobs, whose hosts are not free; see --jobs",
                         text->name);
    if (in->only_idle && listing->stateless)
        return weft_fail(WEFT_ERR_INPUT, "%s does not say which nodes are idle; use plain sinfo",
                         text->name);
    long foreign = 0;
    for (size_t i = 0; i < listing->rows.count; i++) {
        const weft_listing_row *row = &listing->rows.items[i];
        text->line = row->line;
        if (row->counts || (!of_jobs && !in->only_idle))
            WEFT_TEXT_TRY(text, take_listed_row(in, row, &foreign));
    }
    if (foreign && (in->by_rank || !in->hosts->count))
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", text->name, weft_error_text());
    if (foreign)
        fprintf(stderr, "weft: %s: left out %ld names, the last an %s\n", text->name, foreign,
                weft_error_text());
    return WEFT_OK;
}

static int read_file(reader *in, const char *path) {
    WEFT_FREED_BY(weft_text_free) weft_text text;
    WEFT_TRY(weft_text_open(&text, path));
    WEFT_FREED_BY(weft_listing_free) weft_listing listing;
    WEFT_TRY(weft_listing_read(&text, &listing));
    // A table does not put ranks in order unless its rows are alike, which is checked below.
    bool is_table = !strpbrk(text.rest, "={");
    if (listing.kind && !(in->by_rank && is_table))
        return take_listing(in, &text, &listing);
    int failure = WEFT_OK;
    bool begun = false; // the rows have, so a fault is not in a title
    for (char *line; !(failure && begun) && (line = weft_text_line(&text));) {
        char *comment = strchr(line, '#');
        if (comment && weft_is_comment(comment))
            *comment = 0;
        begun |= in->jobs && (strchr(line, '[') || strcasestr(line, "sensitive"));
        if (read_heading(in, line))
            failure = WEFT_OK;
        else if (!failure && read_row(in, line))
            failure = weft_text_fail(&text, "%s", weft_error_text());
        if (in->hosts->count > WEFT_MAX_RANKS)
            failure = weft_text_fail(&text, "this is over the limit of %d names", WEFT_MAX_RANKS);
        begun |= in->hosts->count > 0;
    }
    weft_cells_free(&in->cells);
    return failure;
}

int weft_option_hosts(const weft_arguments *arguments, const char *name, const weft_fabric *fabric,
                      bool by_rank, weft_ints *hosts) {
    const char *list = weft_option_text(arguments, name, NULL);
    for (int host = 0; !list && host < fabric->hosts; host++)
        WEFT_PUSH(*hosts, host);
    if (list && weft_names_find(&fabric->host_names, list) < 0 && !access(list, F_OK))
        return read_file(&(reader){fabric, hosts, by_rank, .only_idle = !strcmp(name, "free")},
                         list);
    if (list && weft_fabric_hosts(fabric, list, hosts))
        return weft_fail(WEFT_ERR_INPUT, "--%s: %s", name, weft_error_text());
    return WEFT_OK;
}

int weft_list_jobs(const char *path, const weft_fabric *fabric, weft_listed_jobs *jobs) {
    WEFT_SCOPED weft_ints hosts = {0};
    return read_file(&(reader){fabric, &hosts, .jobs = jobs}, path);
}

void weft_listed_jobs_free(weft_listed_jobs *jobs) {
    for (size_t i = 0; i < jobs->count; i++) {
        free(jobs->items[i].id);
        free(jobs->items[i].hosts.items);
    }
    free(jobs->items);
}

int weft_read_jobs(const char *path, const weft_fabric *fabric, weft_allocator *allocator) {
    WEFT_FREED_BY(weft_listed_jobs_free) weft_listed_jobs jobs = {0};
    WEFT_TRY(weft_list_jobs(path, fabric, &jobs));
    for (size_t i = 0; i < jobs.count; i++) {
        const weft_listed_job *job = &jobs.items[i];
        weft_allocator_take(allocator, job->hosts.items, (int)job->hosts.count, job->class);
    }
    return WEFT_OK;
}
