// One line of a table, cut into cells, and the numbers that people type in them.
#pragma once

#include "base/array.h"
#include "fabric/text.h"

typedef struct {
    char separator; // ' ' stands for any run of blanks
    weft_chars letters;
    WEFT_ARRAY(size_t) starts;
    int count; // without the empty cells at the end
} weft_cells;

// The separator that a line seems to use.
char weft_guess_separator(const char *line);

void weft_cells_split(weft_cells *cells, const char *line);
void weft_cells_free(weft_cells *cells);

// A cell without its quotes and outer blanks; "" if there is no such cell.
const char *weft_cell(const weft_cells *cells, int index);

// Copies a number in plain form: without marks between thousands, and with a decimal point for a
// decimal comma. `whole` says that 1,234 means 1234. Fails if the number could mean two things.
int weft_plain_number(const char *text, char separator, bool whole, char plain[64]);
