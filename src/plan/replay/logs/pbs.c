// The accounting logs of PBS and Torque. A line is an event, DATE;TYPE;JOB;NAME=VALUE..., and that
// of a job's end, of type E, says all that a replay needs.

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/setting.h"
#include "fabric/text.h"
#include "plan/replay/formats.h"
#include "plan/replay/logs/sacct_columns.h"
#include "plan/replay/trace.h"

typedef enum { UNFINISHED, DELETED, ENDED } fate;

typedef struct {
    weft_trace *trace;
    weft_names jobs;
    WEFT_ARRAY(fate) fates; // by job
} accounts;

enum { NAME, CREATED, QUEUED, START, END, USED_TIME, LIMIT, NODES, CPUS, SLOTS, PLACE, ATTRIBUTES };

static const char attribute_names[] =
    "jobname|ctime|qtime|start|end|resources_used.walltime|Resource_List.walltime|"
    "Resource_List.nodect|Resource_List.ncpus|exec_host|Resource_List.place";

// Where the type stands, after the date. A spreadsheet may have put quotes or other separators.
static const char *find_type(const char *line) {
    const char *type = line + strcspn(line, ";,\t");
    if (!*type || !memchr(line, ':', type - line))
        return NULL;
    char separator = *type;
    type += 1 + (type[1] == '"');
    return isalpha((unsigned char)*type) && type[1 + (type[1] == '"')] == separator ? type : NULL;
}

bool weft_is_pbs_record(const char *line) {
    return find_type(line);
}

// Cuts the text up in place. A value in quotes may hold blanks.
static void split_attributes(char *text, const char *values[ATTRIBUTES]) {
    for (int i = 0; i < ATTRIBUTES; i++)
        values[i] = "";
    while (*(text += strspn(text, " \""))) {
        int attribute = weft_find_choice(text, attribute_names, "=");
        text += strcspn(text, "= ");
        if (*text != '=')
            continue;
        text++;
        bool quoted = *text && strchr("\"'", *text) && strchr(text + 1, *text);
        char *end = quoted ? strchr(text + 1, *text) : text + strcspn(text, " \"");
        if (attribute >= 0)
            values[attribute] = text + quoted;
        text = end + (*end != 0);
        *end = 0;
    }
}

// Counts the slots after a host's '/': 3 is one, 0*8 is eight, and 0-3,6 is five.
static double count_slots(const char *text) {
    double slots = 0, first, last;
    while (isdigit((unsigned char)*text) && (text = weft_scan_number(text, &first))) {
        bool times = *text == '*', range = *text == '-';
        last = first;
        if ((times || range) && !(text = weft_scan_number(text + 1, &last)))
            break;
        slots += times ? last : last - first + 1;
        text += *text == ',';
    }
    return slots;
}

// Reads exec_host, such as n1/0*8+n2/0*8, in which a host may come many times.
static void read_slots(const char *slots, weft_job_record *job, weft_chars *host_list) {
    WEFT_FREED_BY(weft_names_free) weft_names hosts = {0};
    WEFT_SCOPED char *copy = weft_copy_text(slots);
    for (char *rest = copy; rest && *rest;) {
        char *numbers = strsep(&rest, "+"), *host = strsep(&numbers, "/");
        job->cores += numbers ? count_slots(numbers) : 1;
        int known = hosts.count;
        if (weft_names_add(&hosts, host) < known)
            continue;
        WEFT_EXTEND(*host_list, host, strlen(host));
        WEFT_PUSH(*host_list, ' ');
    }
    WEFT_PUSH(*host_list, 0);
    job->hosts = hosts.count;
    job->host_list = hosts.count ? host_list->items : NULL;
}

static int read_numbers(const char *values[ATTRIBUTES], double numbers[ATTRIBUTES]) {
    for (int i = CREATED; i <= CPUS; i++) {
        bool is_span = strchr(values[i], ':');
        if (weft_sacct_scan(is_span ? SACCT_SPAN : SACCT_COUNT, values[i], NULL, &numbers[i]))
            return weft_fail(WEFT_ERR_INPUT, "'%.40s' is neither a count nor a length of time",
                             values[i]);
    }
    return WEFT_OK;
}

// Task 4 of array 7 is 7[4] or 7-4, and the array as a whole 7[].
static int read_end(weft_trace *trace, const char *number, char *attributes) {
    if (strstr(number, "[]"))
        return weft_trace_skip(trace, WEFT_SKIP_STEP);
    WEFT_SCOPED char *id = weft_format("%.*s", (int)strcspn(number, ".]"), number);
    char *task = strpbrk(id, "[-");
    if (task)
        *task = '_';
    const char *values[ATTRIBUTES];
    double numbers[ATTRIBUTES];
    split_attributes(attributes, values);
    WEFT_TRY(read_numbers(values, numbers));
    weft_job_record job = {.id = id, .name = values[NAME], .estimate = numbers[LIMIT]};
    bool started = numbers[START] > 0;
    job.submit = numbers[CREATED] > 0 ? numbers[CREATED] : numbers[QUEUED];
    job.wait = started ? fmax(numbers[START] - job.submit, 0) : -1;
    job.run = numbers[USED_TIME];
    if (job.run < 0 && started)
        job.run = numbers[END] - numbers[START];
    job.cancelled = !started;
    WEFT_SCOPED weft_chars host_list = {0};
    read_slots(values[SLOTS], &job, &host_list);
    if (!job.host_list) {
        job.hosts = numbers[NODES];
        job.cores = numbers[CPUS];
    }
    if (strstr(values[PLACE], "excl") && job.hosts > 0)
        job.cores = -1; // it had its hosts to itself, however few cores it asked for
    if (weft_trace_repeats(trace, &job))
        return weft_trace_skip(trace, WEFT_SKIP_DUPLICATE);
    return weft_trace_add(trace, &job);
}

static int read_event(accounts *log, char *line) {
    const char *type = find_type(line);
    if (!type)
        return weft_fail(WEFT_ERR_INPUT,
                         "this is not like DATE;TYPE;JOB;ATTRIBUTES, as PBS writes");
    if (!strchr("QSRDAE", *type)) // of licences, reservations and so on
        return WEFT_OK;
    char *number = line + (type - line) + 1;
    number += strspn(number, ";,\t\"");
    char *attributes = number + strcspn(number, ";,\t\"");
    if (*attributes)
        *attributes++ = 0;
    attributes += strspn(attributes, ";,\t");
    size_t job = weft_names_add(&log->jobs, number);
    if (job == log->fates.count)
        WEFT_PUSH(log->fates, UNFINISHED);
    fate *so_far = &log->fates.items[job];
    if (*type == 'E')
        *so_far = ENDED;
    else if (strchr("DA", *type) && *so_far != ENDED)
        *so_far = DELETED;
    return *type == 'E' ? read_end(log->trace, number, attributes) : WEFT_OK;
}

static void free_accounts(accounts *log) {
    weft_names_free(&log->jobs);
    free(log->fates.items);
}

int weft_pbs_read(weft_trace *trace, weft_text *text, char *line) {
    WEFT_FREED_BY(free_accounts) accounts log = {.trace = trace};
    for (; line; line = weft_text_line(text)) {
        if (!weft_is_empty_row(line) && *line != '#')
            WEFT_TRY(read_event(&log, line));
    }
    for (size_t job = 0; job < log.fates.count; job++) {
        if (log.fates.items[job] == DELETED)
            weft_trace_skip(trace, WEFT_SKIP_CANCELLED);
        else if (log.fates.items[job] == UNFINISHED)
            weft_trace_skip(trace, WEFT_SKIP_UNFINISHED);
    }
    return WEFT_OK;
}
