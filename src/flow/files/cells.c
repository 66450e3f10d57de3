#include "flow/files/cells.h"

#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"

char weft_guess_separator(const char *line) {
    for (const char *separator = ";\t|,"; *separator; separator++) {
        if (strchr(line, *separator))
            return *separator;
    }
    return ' ';
}

static void add_cell(void *letters, size_t length, void *context) {
    weft_cells *cells = context;
    const char *text = letters;
    for (; length && *text == ' '; length--)
        text++;
    while (length && text[length - 1] == ' ')
        length--;
    if (!length && cells->separator == ' ')
        return;
    WEFT_PUSH(cells->starts, cells->letters.count);
    WEFT_EXTEND(cells->letters, text, length);
    WEFT_PUSH(cells->letters, 0);
    if (length)
        cells->count = (int)cells->starts.count;
}

void weft_cells_split(weft_cells *cells, const char *line) {
    struct csv_parser parser;
    cells->letters.count = cells->starts.count = cells->count = 0;
    csv_init(&parser, 0);
    csv_set_delim(&parser, cells->separator);
    csv_set_blk_size(&parser, strlen(line) + 1); // it grows by this much at a time
    if (csv_parse(&parser, line, strlen(line), add_cell, NULL, cells) != strlen(line))
        weft_panic("out of memory");
    csv_fini(&parser, add_cell, NULL, cells);
    csv_free(&parser);
}

void weft_cells_free(weft_cells *cells) {
    free(cells->letters.items);
    free(cells->starts.items);
}

const char *weft_cell(const weft_cells *cells, int index) {
    return index >= 0 && index < cells->count ? cells->letters.items + cells->starts.items[index]
                                              : "";
}

static size_t count_digits(const char *text) {
    return strspn(text, "0123456789");
}

// The length of a mark that could stand between thousands, or 0.
static size_t mark_length(const char *text) {
    static const char *const marks[] = {",", ".", "'", " ", "_", "\u00a0", "\u202f", "\u2019"};
    for (size_t i = 0; i < WEFT_COUNT(marks); i++) {
        if (!strncmp(text, marks[i], strlen(marks[i])))
            return strlen(marks[i]);
    }
    return 0;
}

int weft_plain_number(const char *text, char separator, bool whole, char plain[64]) {
    size_t length = count_digits(text);
    if (strlen(text) >= 64)
        return weft_fail(WEFT_ERR_INPUT, "'%.40s...' is too long for a number", text);
    const char *mark = text + length, *rest = mark;
    size_t width = length && length <= 3 && *text != '0' && *mark ? mark_length(mark) : 0;
    int groups = 0;
    for (; width && !strncmp(rest, mark, width) && count_digits(rest + width) == 3; groups++)
        rest += width + 3;

    // One point or comma before three digits may be a decimal mark, unless a real one follows.
    if (groups == 1 && strchr(",.", *mark) && !mark_length(rest + (*rest == ' '))) {
        bool count = whole && !*rest, point = *mark == '.';
        if (point ? count || (separator == ';' && whole) : !count && separator == ',')
            return weft_fail(WEFT_ERR_INPUT,
                             "'%s' could be a fraction or thousands; write it without the '%c'",
                             text, *mark);
        rest = count ? rest : mark;
    }
    memcpy(plain, text, length);
    for (const char *digit = mark; digit < rest; digit += width + 3, length += 3)
        memcpy(plain + length, digit + width, 3);
    memcpy(plain + length, rest, strlen(rest) + 1);
    if (plain[length] == ',')
        plain[length] = '.';
    return WEFT_OK;
}
