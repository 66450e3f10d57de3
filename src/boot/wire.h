// PMI-1 as it travels, for the library's client and mpiexec's server: lines of NAME=VALUE fields
// with spaces between, over a stream socket. Nothing here trusts the other end.
#pragma once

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

// Reads what has arrived, without waiting, and says in `*arrived` whether there was any. Fails if
// the other end has gone, or if a line outgrows the buffer.
int weft_pmi_receive(weft_pmi_stream *stream, bool *arrived);

// Takes the next whole line, which lasts until the next receive. NULL if there is none.
char *weft_pmi_line(weft_pmi_stream *stream);

// Sends one line, to which it adds the newline.
WEFT_PRINTF(2) int weft_pmi_send(int descriptor, const char *format, ...);

// These are false if the field is absent or does not fit.
bool weft_pmi_text(const char *line, const char *name, char *value, size_t room);
bool weft_pmi_integer(const char *line, const char *name, int *value);
bool weft_pmi_is(const char *line, const char *name, const char *expected);

// Bytes travel in hexadecimal, after an `x` that keeps an empty value from vanishing. `text` needs
// room for 2 * bytes + 2. For decoding, `*bytes` gives the room and returns the length.
void weft_pmi_encode(const void *value, size_t bytes, char *text);
bool weft_pmi_decode(const char *text, void *value, size_t *bytes);
