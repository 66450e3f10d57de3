// Reads topology.conf, and the output of `scontrol show topology`, which has the same form; also as
// a spreadsheet saves either, in cells of KEY=VALUE or under a heading of keys.

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/read/slurm.h"
#include "fabric/text.h"

// clang-format off
enum {
    SWITCH_NAME, BLOCK_NAME, RING_NAME, TORUS_NAME, AGGREGATE,
    NODES, SWITCHES, BLOCK_SIZES, BLOCK_SIZE, LEVEL, DIMS, PLACEMENT, KEYS
};
// clang-format on
enum { MOST_COLUMNS = 32 };

// Those after PlacementDims are ignored. LinkSpeed has no unit, and Slurm itself does not use it.
static const char keys[] = "SwitchName|BlockName|RingName|TorusName|AggregatedBlock|Nodes|Switches|"
                           "BlockSizes|BlockSize|Level|Dims|PlacementDims|LinkSpeed|BlockIndex|"
                           "RingIndex|RingSize|Size|Anchors";

typedef struct {
    weft_slurm_topology topology;
    weft_ints shown_sizes; // of the blocks that scontrol lists
    char separator;        // under a heading; else 0
    int columns[MOST_COLUMNS];
} reader;

static char *read_without_comment(weft_text *text) {
    char *line = weft_text_line(text);
    return line ? weft_trim(strsep(&line, "#")) : NULL;
}

// The next line, with those that a final backslash joins to it. They lie further on in the same
// buffer, so they can be moved up.
static char *read_statement(weft_text *text) {
    char *line = read_without_comment(text), *more;
    for (size_t length = line ? strlen(line) : 0; length && line[length - 1] == '\\';) {
        line[--length] = 0;
        char *start = text->rest;
        if (!(more = read_without_comment(text)))
            break;
        if (more > start && length && line[length - 1] != ',')
            line[length++] = ' ';
        size_t added = strlen(more);
        memmove(line + length, more, added + 1);
        length += added;
    }
    return line;
}

// A value runs up to the word before the next '=', so a list may have blanks in it.
static char *cut_value(char **rest) {
    char *value = *rest, *end = strchr(value, '=');
    *rest = NULL;
    if (end) {
        while (end > value && strchr(" \t", end[-1]))
            end--;
        while (end > value && !strchr(" \t", end[-1]))
            end--;
        if (end > value) {
            end[-1] = 0;
            *rest = end;
        }
    }
    return weft_trim(value);
}

// Drops quotes, the separators between cells, and a row's number before them.
static char *join_cells(char *line) {
    char *out = line;
    for (const char *in = line; *in; in++) {
        if (*in != '"')
            *out++ = *in;
    }
    while (out > line && strchr(",;| \t", out[-1]))
        out--;
    *out = 0;
    for (char *equals = line; (equals = strchr(equals, '=')); equals++) {
        char *key = equals;
        while (key > line && isalpha((unsigned char)key[-1]))
            key--;
        while (key > line && strchr(",;| \t", key[-1]))
            *--key = ' ';
    }
    return line + strspn(line, "0123456789 ");
}

static int split_statement(weft_text *text, char *rest, char **values) {
    while (rest) {
        if (!strchr(rest, '='))
            return weft_text_fail(text, "expected KEY=VALUE, not '%.60s'", rest);
        const char *key = weft_trim(strsep(&rest, "="));
        char *value = cut_value(&rest);
        int index = weft_find_choice(key, keys, "");
        if (index < 0)
            return weft_text_fail(text,
                                  "unknown key '%.60s'; expected SwitchName, BlockName, "
                                  "RingName, TorusName, Nodes, Switches or BlockSizes",
                                  key);
        if (index < KEYS && values[index])
            return weft_text_fail(text, "%s is given twice", key);
        if (index < KEYS && *value && strcmp(value, "(null)"))
            values[index] = value;
    }
    return WEFT_OK;
}

static int add_torus(weft_slurm_topology *topology, char **values) {
    weft_torus_region whole = {.hosts = values[NODES]};
    char *rest = values[DIMS];
    for (int i = 0; i < 3; i++) {
        const char *side = strsep(&rest, "xX");
        if (!side || !weft_scan_whole(side, &whole.sides[i]) || (i == 2 && rest))
            return weft_text_fail(topology->text, "expected a torus's size, as in Dims=4x4x2");
    }
    return weft_slurm_add_torus(topology, values[TORUS_NAME], whole.sides, &whole, 1);
}

static int add_statement(reader *in, char **values) {
    weft_slurm_topology *topology = &in->topology;
    for (char *size, *rest = values[BLOCK_SIZES]; (size = strsep(&rest, ","));)
        WEFT_TRY(weft_slurm_add_block_size(topology, weft_trim(size)));
    long shown;
    bool first_or_larger = values[AGGREGATE] || !topology->blocks.count;
    if (first_or_larger && values[BLOCK_SIZE] && weft_scan_whole(values[BLOCK_SIZE], &shown))
        WEFT_PUSH(in->shown_sizes, (int)WEFT_MIN(shown, INT32_MAX));
    if (values[AGGREGATE] || values[PLACEMENT] || (values[BLOCK_SIZES] && !values[NODES]))
        return WEFT_OK;
    int names = 0;
    for (int key = SWITCH_NAME; key <= TORUS_NAME; key++)
        names += values[key] != NULL;
    if (names != 1)
        return weft_text_fail(topology->text,
                              "expected one SwitchName, BlockName, RingName or TorusName");
    if (values[TORUS_NAME])
        return add_torus(topology, values);
    if (values[BLOCK_NAME])
        return weft_slurm_add(topology, WEFT_SLURM_BLOCK, values[BLOCK_NAME], values[NODES], NULL);
    if (values[RING_NAME])
        return weft_slurm_add(topology, WEFT_SLURM_RING, values[RING_NAME], values[NODES], NULL);
    // scontrol, which alone gives a level, lists under a switch all the hosts below it.
    const char *hosts = values[LEVEL] && values[SWITCHES] ? NULL : values[NODES];
    return weft_slurm_add(topology, WEFT_SLURM_SWITCH, values[SWITCH_NAME], hosts,
                          values[SWITCHES]);
}

// scontrol has no line of block sizes, but gives that of each block and of each aggregate of them.
static int add_shown_sizes(reader *in) {
    weft_ints *sizes = &in->shown_sizes;
    if (sizes->count < 2 || in->topology.block_sizes.count)
        return WEFT_OK;
    qsort(sizes->items, sizes->count, sizeof(int), weft_compare_ints);
    for (size_t i = 0; i < sizes->count; i++) {
        WEFT_SCOPED char *size = weft_format("%d", sizes->items[i]);
        if (!i || sizes->items[i] != sizes->items[i - 1])
            WEFT_TRY(weft_slurm_add_block_size(&in->topology, size));
    }
    return WEFT_OK;
}

// A line that is no heading is a title.
static void read_heading(reader *in, char *line) {
    const char *mark = strpbrk(line, ";\t|,");
    char separator = mark ? *mark : 0;
    for (int i = 0; separator && i < MOST_COLUMNS; i++) {
        const char *cell = weft_cut_cell(&line, separator);
        in->columns[i] = cell ? weft_find_choice(cell, keys, "") : -1;
        if (in->columns[i] >= SWITCH_NAME && in->columns[i] <= TORUS_NAME)
            in->separator = separator;
    }
}

static void split_row(reader *in, char *line, char **values) {
    for (int i = 0; line && i < MOST_COLUMNS; i++) {
        char *cell = weft_cut_cell(&line, in->separator);
        int key = in->columns[i];
        if (weft_word_among(cell, "|(null)|nan"))
            continue;
        if (key < 0 && i)
            weft_assume(&in->topology.draft->assumptions, "column %d is ignored", i + 1);
        if (key >= 0 && key < KEYS)
            values[key] = cell;
    }
}

static int read_statements(reader *in) {
    weft_text *text = in->topology.text;
    bool begun = false;
    for (char *line, *start; (start = text->rest, line = read_statement(text));) {
        char *values[KEYS] = {0};
        if (!line[strspn(line, ",;\"")] || weft_begins_with(line, "sep=")) // Excel's hint
            continue;
        if (weft_find_choice(line, "Include", " \t") == 0)
            return weft_text_fail(text, "Include is not followed; give what `scontrol show "
                                        "topology` prints");
        bool has_keys = strchr(line, '=');
        if (!has_keys && !begun && !in->separator) {
            read_heading(in, *start == '\t' ? start : line);
            continue;
        }
        begun = true;
        if (in->separator && !has_keys)
            split_row(in, in->separator == '\t' ? start : line, values);
        else
            WEFT_TRY(split_statement(text, join_cells(line), values));
        WEFT_TRY(add_statement(in, values));
    }
    WEFT_TRY(add_shown_sizes(in));
    return weft_slurm_finish(&in->topology);
}

int weft_read_slurm(weft_text *text, const weft_fabric_options *options, weft_fabric *draft) {
    (void)options;
    reader in = {.topology = {.text = text, .draft = draft}};
    draft->format = "topology.conf";
    int failure = read_statements(&in);
    weft_slurm_free(&in.topology);
    free(in.shown_sizes.items);
    return failure;
}
