#include "plan/replay/logs/sacct_row.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"

static void clear(weft_cells *cells) {
    cells->letters.count = cells->starts.count = cells->count = 0;
}

static void add_cell(weft_cells *cells, const char *from, const char *to) {
    while (from < to && isblank((unsigned char)*from))
        from++;
    while (from < to && isblank((unsigned char)to[-1]))
        to--;
    WEFT_PUSH(cells->starts, cells->letters.count);
    WEFT_EXTEND(cells->letters, from, to - from);
    WEFT_PUSH(cells->letters, 0);
    if (from < to)
        cells->count = (int)cells->starts.count;
}

// sacct cuts text to its width, but lets a long time or number push the rest of the line along.
static void split_fixed(const char *ruler, const char *record, weft_cells *cells) {
    const char *end = record + strlen(record);
    for (; *ruler == ' ' && record < end; ruler++) // the whole table is indented
        record++;
    while (*ruler && record < end) {
        size_t width = strspn(ruler, "-"), gap = strspn(ruler + width, " ");
        const char *to = record + WEFT_MIN(width, (size_t)(end - record));
        to += strcspn(to, " ");
        add_cell(cells, record, to);
        record = to + WEFT_MIN(gap, (size_t)(end - to));
        ruler += width + gap;
    }
}

static void split_plain(const char *delimiter, const char *record, weft_cells *cells) {
    size_t length = strlen(delimiter);
    for (const char *end; (end = strstr(record, delimiter)); record = end + length)
        add_cell(cells, record, end);
    add_cell(cells, record, record + strlen(record));
}

// A spreadsheet puts quotes round cells; in sacct's own output a quote is part of the text.
static bool split_quoted(const weft_sacct_layout *layout, const char *record, weft_cells *cells) {
    const char *delimiter = layout->delimiter;
    if (*delimiter && (delimiter[1] || !strchr(record, '"')))
        return false;
    cells->separator = *delimiter ? *delimiter : ' ';
    weft_cells_split(cells, record);
    int count = (int)cells->starts.count;
    bool ends_a_cell = strstr(record, (char[]){'"', *delimiter, 0});
    bool from_spreadsheet = ends_a_cell && (*record == '"' || strchr(",;\t", *delimiter));
    if (!*delimiter || !layout->width || count == layout->width || from_spreadsheet)
        return true;
    clear(cells);
    return false;
}

void weft_sacct_split(const weft_sacct_layout *layout, const char *record, weft_sacct_row *row) {
    clear(&row->cells);
    if (layout->ruler)
        split_fixed(layout->ruler, record, &row->cells);
    else if (!split_quoted(layout, record, &row->cells))
        split_plain(layout->delimiter, record, &row->cells);
    row->count = (int)row->cells.starts.count;
    row->disputed = NULL;
    for (int column = 0; column <= layout->width; column++)
        row->first[column] = column;
}

// A column's shift is the number of surplus cells before it.
typedef struct {
    const weft_sacct_layout *layout;
    weft_sacct_row *row;
    int surplus;
    bool any_word; // may hold the delimiter, and not only the known free text
    bool *ends;    // by column and shift: the columns from there on can take all the cells left
} search;

static bool *ends_at(const search *state, int column) {
    return state->ends + (size_t)column * (state->surplus + 1);
}

static bool stretches(const search *state, int column) {
    weft_sacct_form form = state->layout->columns[column]->form;
    if (form == SACCT_COMMA_LIST)
        return state->any_word || !strcmp(state->layout->delimiter, ",");
    return form == SACCT_FREE_TEXT || (form == SACCT_WORD && state->any_word);
}

static bool search_from_the_end(const search *state) {
    const weft_sacct_layout *layout = state->layout;
    ends_at(state, layout->width)[state->surplus] = true;
    for (int column = layout->width - 1; column >= 0; column--) {
        bool *here = ends_at(state, column), *next = ends_at(state, column + 1);
        bool wide = stretches(state, column);
        for (int shift = state->surplus; shift >= 0; shift--) {
            bool goes_on = wide && shift < state->surplus && here[shift + 1];
            const char *cell = weft_cell(&state->row->cells, column + shift);
            here[shift] = (next[shift] || goes_on) &&
                          weft_sacct_fits(layout->columns[column], cell, layout->date_order);
        }
    }
    return ends_at(state, 0)[0];
}

// Takes the reading that gives each column as few cells as it can, and notes whether another
// reading differs from it in a figure that the replay uses.
static void choose_reading(const search *state) {
    weft_sacct_row *row = state->row;
    WEFT_SCOPED bool *reached = WEFT_NEW(bool, state->surplus + 1); // shifts, in some reading
    reached[0] = true;
    for (int column = 0, chosen = 0; column < state->layout->width; column++) {
        const weft_sacct_column *kind = state->layout->columns[column];
        const char *cell = weft_cell(&row->cells, column + chosen);
        bool matters = kind->use <= SACCT_STATE, wide = stretches(state, column), open = false;
        for (int shift = 0; shift <= state->surplus; shift++) {
            const char *other = weft_cell(&row->cells, column + shift);
            if (matters && reached[shift] && !row->disputed && strcmp(cell, other) != 0) {
                row->disputed = kind;
                row->rival = other;
            }
            open = reached[shift] || (open && wide);
            reached[shift] = open && ends_at(state, column + 1)[shift];
        }
        while (!reached[chosen])
            chosen++;
        row->first[column + 1] = column + 1 + chosen;
    }
}

bool weft_sacct_align(const weft_sacct_layout *layout, weft_sacct_row *row) {
    if (row->count < layout->width || row->count > WEFT_SACCT_MOST_CELLS)
        return false;
    search state = {layout, row, .surplus = row->count - layout->width};
    WEFT_SCOPED bool *ends = WEFT_NEW(bool, (size_t)(layout->width + 1) * (state.surplus + 1));
    state.ends = ends;
    if (!search_from_the_end(&state)) {
        state.any_word = true;
        if (!state.surplus || !search_from_the_end(&state))
            return false;
    }
    choose_reading(&state);
    return true;
}

const char *weft_sacct_cell(const weft_sacct_layout *layout, const weft_sacct_row *row,
                            weft_sacct_use use) {
    int column = layout->place[use];
    return column < 0 ? "" : weft_cell(&row->cells, row->first[column]);
}

const char *weft_sacct_text(const weft_sacct_layout *layout, weft_sacct_row *row,
                            weft_sacct_use use) {
    int column = layout->place[use];
    if (column < 0 || row->first[column + 1] == row->first[column] + 1)
        return weft_sacct_cell(layout, row, use);
    const char *delimiter = *layout->delimiter ? layout->delimiter : " ";
    row->joined.count = 0;
    for (int i = row->first[column]; i < row->first[column + 1]; i++) {
        const char *cell = weft_cell(&row->cells, i);
        if (i > row->first[column])
            WEFT_EXTEND(row->joined, delimiter, strlen(delimiter));
        WEFT_EXTEND(row->joined, cell, strlen(cell));
    }
    WEFT_PUSH(row->joined, 0);
    return row->joined.items;
}

void weft_sacct_row_free(weft_sacct_row *row) {
    weft_cells_free(&row->cells);
    free(row->joined.items);
}
