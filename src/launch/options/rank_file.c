// Open MPI's rank files, whose lines are like `rank 3=node2 slot=1:0-2`.
#include <fnmatch.h>

#include "fabric/text.h"
#include "launch/options/lines.h"
#include "launch/options/options.h"
#include "launch/options/placement.h"

typedef struct {
    int rank;
    weft_rank_line line;
} entry;

typedef struct {
    WEFT_ARRAY(entry) entries;
    weft_names ranks; // that have been seen
} reading;

static int check_host(const char *name) {
    if (!fnmatch("+[nN]+([0-9])", name, FNM_EXTMATCH))
        return WEFT_OK;
    WEFT_SCOPED weft_hosts checked = {0};
    WEFT_TRY(weft_hosts_add(&checked, name, 0));
    free((char *)checked.items[0].name);
    return WEFT_OK;
}

static int read_line(char *text, void *context) {
    reading *file = context;
    weft_close_up(text, "=:,;-");
    const char *keyword = strsep(&text, " "), *number = strsep(&text, "=");
    weft_rank_line line = {.host = strsep(&text, " ")};
    bool has_slot = text && weft_begins_with(text, "slot=|slots=");
    if (!weft_word_among(keyword, "rank") || !line.host || (text && !has_slot))
        return weft_fail(WEFT_ERR_INPUT, "this is not a line like `rank 0=HOST slot=1:0-2`");
    int rank;
    WEFT_TRY(weft_read_count("the rank", number, 0, &rank));
    WEFT_TRY(check_host(line.host));
    if (has_slot) {
        line.cpus = strchr(text, '=') + 1;
        WEFT_TRY(weft_slot_list_read(line.cpus, NULL, NULL));
    }

    char name[16];
    sprintf(name, "%d", rank);
    if ((size_t)weft_names_add(&file->ranks, name) < file->entries.count)
        return weft_fail(WEFT_ERR_INPUT, "rank %d has a line already", rank);
    WEFT_PUSH(file->entries, (entry){rank, line});
    return WEFT_OK;
}

static int compare_entries(const void *a, const void *b) {
    return ((const entry *)a)->rank - ((const entry *)b)->rank;
}

static void free_reading(reading *file) {
    free(file->entries.items);
    weft_names_free(&file->ranks);
}

int weft_rank_file_read(const char *path, weft_open_mpi_rules *rules) {
    WEFT_FREED_BY(free_reading) reading file = {0};
    WEFT_TRY(weft_read_lines(path, read_line, &file));
    if (!file.entries.count)
        return weft_fail(WEFT_ERR_INPUT, "%s names no rank", path);
    qsort(file.entries.items, file.entries.count, sizeof(entry), compare_entries);
    for (int rank = 0; (size_t)rank < file.entries.count; rank++) {
        if (file.entries.items[rank].rank != rank)
            return weft_fail(WEFT_ERR_INPUT, "%s has no line for rank %d", path, rank);
        WEFT_PUSH(rules->rank_lines, file.entries.items[rank].line);
    }
    return WEFT_OK;
}

// Reads N, N-M or *, the last of which gives a negative `last`.
static bool read_range(const char **cursor, int *first, int *last) {
    *first = 0;
    *last = -1;
    if (**cursor == '*') {
        *cursor += 1;
        return true;
    }
    enum { MOST_DIGITS = 5 };
    for (int *end = first;; end = last) {
        size_t digits = strspn(*cursor, "0123456789");
        if (!digits || digits > MOST_DIGITS)
            return false;
        *end = *last = (int)strtol(*cursor, NULL, 10);
        *cursor += digits;
        if (end == last || **cursor != '-')
            return *last >= *first;
        *cursor += 1;
    }
}

int weft_slot_list_read(const char *list, weft_slot_visitor *visit, void *context) {
    weft_slot_range range = {.socket = -1};
    for (const char *cursor = list; read_range(&cursor, &range.first, &range.last); cursor++) {
        if (*cursor == ':') {
            cursor++;
            range.socket = range.first;
            if (range.last != range.first || !read_range(&cursor, &range.first, &range.last))
                break;
        }
        if (*cursor && !strchr(",;", *cursor))
            break;
        if (visit)
            WEFT_TRY(visit(range, context));
        if (!*cursor)
            return WEFT_OK;
        if (*cursor == ';')
            range.socket = -1;
    }
    return weft_fail(
        WEFT_ERR_INPUT,
        "'%.80s' is not a list of cores like 0,4-7, or of a socket's like 1:0-2 or 1:*", list);
}
