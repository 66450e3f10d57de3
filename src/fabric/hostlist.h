// Slurm's host lists: `a,b`, `n[01-16,20]`, `rack[1-4]n[1-8]`. Blanks separate as commas do.
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"

enum { WEFT_MAX_HOSTS = 1 << 21, WEFT_MAX_NAME = 255 };

// Visits names that lie end to end, each ended by a zero, up to an empty one.
#define weft_each_name(name, names)                                                                \
    for (const char *name = (names).items; name && *name; name += strlen(name) + 1)

// Gives an empty array the names in order, for weft_each_name. A list that is malformed, or has
// more than WEFT_MAX_HOSTS names, is refused before any is made.
int weft_hostlist_read(const char *list, weft_chars *names);

// Writes names[chosen[0]], names[chosen[1]], ... in that order, with ranges where they fit.
void weft_hostlist_write(FILE *stream, char *const *names, const int *chosen, int count);

// Whether a character may stand in a name: those that are plain text in every format written.
bool weft_name_character(char character);
size_t weft_name_length(const char *text); // how many such it begins with
int weft_bad_name(const char *text);       // fails, and says which they are
