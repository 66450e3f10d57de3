// Reads topology.conf, and the output of `scontrol show topology`, which has the same form.

#include "fabric/slurm.h"

enum { SWITCH_NAME, BLOCK_NAME, RING_NAME, NODES, SWITCHES, BLOCK_SIZES, LEVEL, AGGREGATE, KEYS };

// The last five are ignored. LinkSpeed has no unit, and Slurm itself does not use it.
static const char keys[] = "SwitchName|BlockName|RingName|Nodes|Switches|BlockSizes|Level|"
                           "AggregatedBlock|LinkSpeed|BlockIndex|BlockSize|RingIndex|Size";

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
    value = weft_trim(value);
    size_t length = strlen(value);
    if (length >= 2 && value[0] == '"' && value[length - 1] == '"') {
        value[length - 1] = 0;
        value++;
    }
    return value;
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
                                  "RingName, Nodes, Switches or BlockSizes",
                                  key);
        if (index < KEYS && values[index])
            return weft_text_fail(text, "%s is given twice", key);
        if (index < KEYS && *value && strcmp(value, "(null)"))
            values[index] = value;
    }
    return WEFT_OK;
}

static int add_statement(weft_slurm_topology *topology, char *line) {
    char *values[KEYS] = {0};
    WEFT_TRY(split_statement(topology->text, line, values));
    for (char *size, *rest = values[BLOCK_SIZES]; (size = strsep(&rest, ","));)
        WEFT_TRY(weft_slurm_add_block_size(topology, weft_trim(size)));
    if (values[AGGREGATE] || (values[BLOCK_SIZES] && !values[NODES]))
        return WEFT_OK;
    if (!!values[SWITCH_NAME] + !!values[BLOCK_NAME] + !!values[RING_NAME] != 1)
        return weft_text_fail(topology->text, "expected one SwitchName, BlockName or RingName");
    if (values[BLOCK_NAME])
        return weft_slurm_add(topology, WEFT_SLURM_BLOCK, values[BLOCK_NAME], values[NODES], NULL);
    if (values[RING_NAME])
        return weft_slurm_add(topology, WEFT_SLURM_RING, values[RING_NAME], values[NODES], NULL);
    // scontrol, which alone gives a level, lists under a switch all the hosts below it.
    const char *hosts = values[LEVEL] && values[SWITCHES] ? NULL : values[NODES];
    return weft_slurm_add(topology, WEFT_SLURM_SWITCH, values[SWITCH_NAME], hosts,
                          values[SWITCHES]);
}

int weft_read_slurm(weft_text *text, weft_fabric *draft) {
    WEFT_FREED_BY(weft_slurm_free) weft_slurm_topology topology = {.text = text, .draft = draft};
    draft->format = "topology.conf";
    for (char *line; (line = read_statement(text));) {
        if (*line)
            WEFT_TRY(add_statement(&topology, line));
    }
    return weft_slurm_finish(&topology);
}
