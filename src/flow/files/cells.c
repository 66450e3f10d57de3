#include "flow/files/cells.h"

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

static bool is_padding(char letter, char separator) {
    return letter && letter != separator && strchr(" \t\r\n", letter);
}

static const char *skip_padding(const char *text, char separator) {
    while (is_padding(*text, separator))
        text++;
    return text;
}

// These two add a cell's letters, and give the place of the separator or null that ends it.
static const char *read_plain(weft_cells *cells, const char *text) {
    const char *end = strchrnul(text, cells->separator), *last = end;
    while (last > text && is_padding(last[-1], cells->separator))
        last--;
    WEFT_EXTEND(cells->letters, text, (size_t)(last - text));
    return end;
}

// A quote that is neither doubled nor the last thing in its cell is just a letter.
static const char *read_quoted(weft_cells *cells, const char *text) {
    for (; *text; text++) {
        if (*text == '"') {
            const char *next = skip_padding(text + 1, cells->separator);
            if (!*next || *next == cells->separator)
                return next;
            if (text[1] == '"')
                text++;
        }
        WEFT_PUSH(cells->letters, *text);
    }
    return text;
}

// Makes a cell of the letters from `start` on, without their outer blanks.
static void end_cell(weft_cells *cells, size_t start) {
    weft_chars *letters = &cells->letters;
    while (letters->count > start && letters->items[letters->count - 1] == ' ')
        letters->count--;
    bool empty = letters->count == start;
    if (empty && cells->separator == ' ')
        return;
    WEFT_PUSH(*letters, 0);
    WEFT_PUSH(cells->starts, start + strspn(letters->items + start, " "));
    if (!empty)
        cells->count = (int)cells->starts.count;
}

void weft_cells_split(weft_cells *cells, const char *line) {
    cells->letters.count = cells->starts.count = cells->count = 0;
    do {
        size_t start = cells->letters.count;
        line = skip_padding(line, cells->separator);
        line = *line == '"' ? read_quoted(cells, line + 1) : read_plain(cells, line);
        end_cell(cells, start);
    } while (*line++);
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
