#include "cli/commands/slurm/listing.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/words.h"
#include "cli/commands/planner/placing.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"
#include "fabric/text.h"
#include "plan/allocate.h"

static json_t *value_of(const char *text) {
    bool lacking = !strcmp(text, "(null)") || !strcmp(text, "N/A");
    return json_string_nocheck(lacking ? "" : text);
}

// Returns what follows the row, or NULL if the text ends first.
static char *read_row(char *text, const char *fields, const char *mark, json_t *row) {
    WEFT_SCOPED char *names = weft_copy_text(fields);
    for (char *rest = names; rest;) {
        char *end = strstr(text, mark);
        if (!end)
            return NULL;
        *end = 0;
        json_object_set_new(row, strsep(&rest, ","), value_of(text));
        text = end + strlen(mark);
    }
    return text + (*text == '\n');
}

int weft_slurm_rows(const char *program, const char *fields, const char *const *options,
                    json_t **rows) {
    // A comment is any user's text, so each field ends with a mark that no user can foresee.
    uint64_t secret;
    if (getrandom(&secret, sizeof secret, 0) != sizeof secret)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot draw a random number: %m");
    WEFT_SCOPED char *mark = weft_format("|%" PRIx64 "|", secret);
    WEFT_SCOPED char *names = weft_copy_text(fields), *format = weft_copy_text("--Format=");
    for (char *rest = names; rest;) {
        const char *name = strsep(&rest, ",");
        WEFT_SCOPED char *before = format;
        format = weft_format("%s%s:%s%s", before, name, mark, rest ? "," : "");
    }
    WEFT_SCOPED weft_words command = {0};
    const char *always[] = {program, "--noheader", "--all", format};
    for (size_t i = 0; i < WEFT_COUNT(always); i++)
        weft_words_add(&command, always[i]);
    while (*options)
        weft_words_add(&command, *options++);
    weft_text text;
    WEFT_TRY(weft_slurm_list((const char **)command.items, &text));
    *rows = json_array();
    for (char *rest = text.rest; *rest;) {
        json_t *row = json_object();
        json_array_append_new(*rows, row);
        rest = read_row(rest, fields, mark, row);
        if (!rest)
            return weft_fail(WEFT_ERR_SYSTEM, "%s did not print the fields asked for", program);
    }
    return WEFT_OK;
}

int weft_slurm_show(const char *what, json_t **rows) {
    weft_text text;
    WEFT_TRY(
        weft_slurm_list((const char *[]){"scontrol", "--oneliner", "show", what, NULL}, &text));
    *rows = json_array();
    for (char *line; (line = weft_text_line(&text));) {
        json_t *row = json_object();
        json_array_append_new(*rows, row);
        while (line) {
            char *value = strsep(&line, " "), *key = strsep(&value, "=");
            if (value && !json_object_get(row, key))
                json_object_set_new(row, key, value_of(value));
        }
    }
    return WEFT_OK;
}

bool weft_list_has(const char *list, const char *item) {
    while (*list) {
        size_t length = strcspn(list, ",");
        if (length == strlen(item) && !memcmp(list, item, length))
            return true;
        list += length + (list[length] == ',');
    }
    return false;
}

weft_class weft_comment_class(const char *comment, weft_class usual) {
    if (strstr(comment, WEFT_SLURM_COMMENT "sensitive"))
        return WEFT_SENSITIVE;
    return strstr(comment, WEFT_SLURM_COMMENT "insensitive") ? WEFT_INSENSITIVE : usual;
}

bool weft_comment_gives_class(const char *comment) {
    return weft_comment_class(comment, WEFT_SENSITIVE) ==
           weft_comment_class(comment, WEFT_INSENSITIVE);
}

bool weft_known_hosts(const weft_fabric *fabric, const char *list, weft_ints *hosts) {
    WEFT_SCOPED weft_chars names = {0};
    bool all = !weft_hostlist_read(list, &names);
    weft_each_name (name, names) {
        int host;
        if (weft_fabric_host(fabric, name, &host))
            all = false;
        else
            WEFT_PUSH(*hosts, host);
    }
    return all;
}

char *weft_hostlist_text(char *const *names, const weft_ints *chosen) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        weft_panic("out of memory");
    weft_hostlist_write(stream, names, chosen->items, (int)chosen->count);
    fclose(stream);
    return text;
}

sigset_t weft_block_stop_signals(void) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    return stops;
}

bool weft_pause_unless_stopped(const sigset_t *stops, double seconds) {
    struct timespec pause = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    return sigtimedwait(stops, NULL, &pause) > 0;
}
