// Slurm's host lists: `a,b`, `n[01-16,20]`, `rack[1-4]n[1-8]`. Blanks separate as commas do.
#pragma once

#include "base/error.h"

enum { WEFT_MAX_HOSTS = 1 << 21, WEFT_MAX_NAME = 255 };

typedef int weft_name_visitor(void *context, const char *name);

// Calls `visit` for each name in order, until it fails. A list that is malformed, or has more than
// WEFT_MAX_HOSTS names, is refused before the first call.
int weft_hostlist_each(const char *list, weft_name_visitor *visit, void *context);

// Writes names[chosen[0]], names[chosen[1]], ... in that order, with ranges where they fit.
void weft_hostlist_write(FILE *stream, char *const *names, const int *chosen, int count);

// Whether a character may stand in a name: those that are plain text in every format written.
bool weft_name_character(char character);
size_t weft_name_length(const char *text); // how many such it begins with
int weft_bad_name(const char *text);       // fails, and says which they are
