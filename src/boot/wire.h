// PMI-1 as it travels, for the library's client and mpiexec's server: lines of NAME=VALUE fields
// with spaces between, over a stream socket. Nothing here trusts the other end.
#pragma once

#include "base/base.h"
#include "base/error.h"

enum {
    WEFT_PMI_NAME = 256,   // room for the name of a key-value space
    WEFT_PMI_KEY = 64,     // room for a key
    WEFT_PMI_VALUE = 1024, // room for a value
    WEFT_PMI_LINE = 4096,
};

typedef struct {
    int descriptor;
    size_t start, end; // of what has arrived and has not been taken
    char bytes[WEFT_PMI_LINE];
} weft_pmi_stream;

// Its fields each end with a NUL, as <envz.h> takes them.
typedef struct {
    char *fields;
    size_t bytes;
} weft_pmi_line;

// Reads what has arrived, without waiting, and says in `*arrived` whether there was any. Fails if
// the other end has gone, or if a line outgrows the buffer.
int weft_pmi_receive(weft_pmi_stream *stream, bool *arrived);

// Takes the next whole line, if there is one. It lasts until the next receive.
bool weft_pmi_take(weft_pmi_stream *stream, weft_pmi_line *line);

// Sends one line, to which it adds the newline.
WEFT_PRINTF(2) int weft_pmi_send(int descriptor, const char *format, ...);

// A field's value; or `fallback` if it is absent, or is not a number where one is wanted.
const char *weft_pmi_text(weft_pmi_line line, const char *name, const char *fallback);
int weft_pmi_integer(weft_pmi_line line, const char *name, int fallback);
