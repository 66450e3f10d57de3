// What the readers of networks, traffic and job logs share: a file taken line by line, errors that
// name the line, and numbers with units. Nothing here depends on the locale.
#pragma once

#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/setting.h"

enum { WEFT_MAX_TEXT_BYTES = 1 << 30 };

typedef struct {
    const char *name; // for messages
    char *data;       // ends with a zero, and holds no other
    char *rest;       // what has not been read
    int line;         // the number of the line last read
} weft_text;

// A source of bytes in the manner of read(2), which leaves a message when it returns -1.
typedef long weft_text_source(void *context, char *buffer, size_t bytes);

// These take in the whole text. Free it whether they succeed or not.
int weft_text_open(weft_text *text, const char *path);
int weft_text_gather(weft_text *text, const char *name, weft_text_source *source, void *context);
void weft_text_free(weft_text *text);

// The next line, without blanks at either end, or NULL. It may be changed in place.
char *weft_text_line(weft_text *text);

// Whether a line not yet read begins, after any blanks and in any letter case, with one of
// `starts`, which are separated by '|'.
bool weft_text_has_line(const weft_text *text, const char *starts);

// Fails with WEFT_ERR_INPUT and a message that begins with the file and line.
#define weft_text_fail(text, format, ...)                                                          \
    weft_fail(WEFT_ERR_INPUT, "%s:%d: " format, (text)->name, (text)->line, ##__VA_ARGS__)

// Returns from the calling function if `call` fails, and adds the file and line to its message.
#define WEFT_TEXT_TRY(text, call)                                                                  \
    do {                                                                                           \
        if (call)                                                                                  \
            return weft_text_fail(text, "%s", weft_error_text());                                  \
    } while (0)

// Cuts blanks from both ends, in place.
char *weft_trim(char *text);

// The position of the first of `choices`, which are separated by '|', that `text` begins with in
// any letter case; or -1. Unless `ends` is NULL, the text must end there, or go on with one of
// them.
int weft_find_choice(const char *text, const char *choices, const char *ends);

static inline bool weft_word_among(const char *word, const char *choices) {
    return weft_find_choice(word, choices, "") >= 0;
}

static inline bool weft_begins_with(const char *text, const char *choices) {
    return weft_find_choice(text, choices, NULL) >= 0;
}

// Whether any run of letters in `text` is among the choices: `to` is in `to_switch`.
bool weft_has_word(const char *text, const char *choices);

// Takes the next cell from a row, as strsep does, without its quotes and outer blanks. A separator
// between quotes or square brackets is part of the cell.
char *weft_cut_cell(char **rest, char separator);

// A spreadsheet's errors begin with '#' too, and a row that begins with one must not be skipped.
bool weft_is_comment(const char *line);

// Adds a sentence to a list, in printable ASCII. After the first twenty, it adds no more.
WEFT_PRINTF(2) void weft_assume(weft_names *assumptions, const char *format, ...);

// Whether all of `text` is decimal digits, and no more than 18 of them.
bool weft_scan_whole(const char *text, long *number);

// Reads a speed such as 100Gbit, 25 Mbit/s, 40Gbps or 12.5GB/s. The unit is required.
int weft_parse_bandwidth(const char *text, double *bytes_per_second);

// Reads a time such as 0.5, 2us or 1.5 ms. A bare number is seconds.
int weft_parse_duration(const char *text, double *seconds);
