// Cuts a record of sacct's output into cells, and finds the column of each. That takes a search,
// since free text may hold the delimiter.
#pragma once

#include "base/array.h"
#include "flow/files/cells.h"
#include "plan/replay/logs/sacct_columns.h"

enum {
    WEFT_SACCT_MOST_COLUMNS = 512,
    WEFT_SACCT_MOST_CELLS = 4096,
    WEFT_SACCT_DELIMITER_BYTES = 16
};

typedef struct {
    char delimiter[WEFT_SACCT_DELIMITER_BYTES]; // "" for blanks
    const char *ruler;                          // the dashes under a header of fixed width, or NULL
    const char *date_order;
    const weft_sacct_column *columns[WEFT_SACCT_MOST_COLUMNS];
    int width;             // columns in a row; 0 until that is known
    int needed;            // columns up to the last that is used
    int place[SACCT_USES]; // the column of each, or -1
} weft_sacct_layout;

// All zeros is an empty row.
typedef struct {
    weft_cells cells;
    int count;
    int first[WEFT_SACCT_MOST_COLUMNS + 1]; // by column: its first cell
    weft_chars joined;

    // If two readings fit: a column in which they differ, and the cell that the other has there.
    const weft_sacct_column *disputed;
    const char *rival;
} weft_sacct_row;

// Gives each column one cell, in order.
void weft_sacct_split(const weft_sacct_layout *layout, const char *record, weft_sacct_row *row);

// Shares the cells among the columns so that all fit, or returns false and leaves the row as it is.
bool weft_sacct_align(const weft_sacct_layout *layout, weft_sacct_row *row);

// "" if the column is absent.
const char *weft_sacct_cell(const weft_sacct_layout *layout, const weft_sacct_row *row,
                            weft_sacct_use use);

// The whole of a column that may have several cells. It lasts until the next call.
const char *weft_sacct_text(const weft_sacct_layout *layout, weft_sacct_row *row,
                            weft_sacct_use use);

void weft_sacct_row_free(weft_sacct_row *row);
