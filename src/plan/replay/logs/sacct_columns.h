// The columns of sacct's output: what a replay takes from each, and what its cells look like.
#pragma once

#include "plan/replay/formats.h"

// Those from SUBMIT to CORES are numbers.
typedef enum {
    SACCT_SUBMIT,
    SACCT_ELIGIBLE,
    SACCT_START,
    SACCT_END,
    SACCT_ELAPSED,
    SACCT_SECONDS,
    SACCT_LIMIT,
    SACCT_MINUTES,
    SACCT_HOSTS,
    SACCT_CORES,
    SACCT_NUMBERS,
    SACCT_ID = SACCT_NUMBERS,
    SACCT_RAW_ID,
    SACCT_STATE,
    SACCT_NAME,
    SACCT_RESOURCES,
    SACCT_HOST_LIST,
    SACCT_CLUSTER,
    SACCT_USES,
    SACCT_UNUSED = SACCT_USES
} weft_sacct_use;

typedef enum {
    SACCT_FREE_TEXT, // users write it, and sacct escapes neither delimiters nor line ends in it
    SACCT_WORD,
    SACCT_COMMA_LIST,
    SACCT_JOB_NUMBER,
    SACCT_STATE_NAME,
    SACCT_MOMENT,
    SACCT_SPAN,
    SACCT_COUNT,
    SACCT_QUANTITY, // anything else that begins with a digit
} weft_sacct_form;

typedef struct {
    const char *headings; // separated by '|'
    weft_sacct_form form;
    weft_sacct_use use;
} weft_sacct_column;

// Stands for a line end within a record.
#define WEFT_SACCT_LINE_END '\x1e'

// An unknown heading is that of a word which is not used.
const weft_sacct_column *weft_sacct_find_column(const char *heading);

// Reads a moment, span or count, as -1 if it has no value. Returns NULL, or what is wrong with it.
const char *weft_sacct_scan(weft_sacct_form form, const char *cell, const char *date_order,
                            double *value);

// Whether sacct could have printed this cell in the column.
bool weft_sacct_fits(const weft_sacct_column *column, const char *cell, const char *date_order);
