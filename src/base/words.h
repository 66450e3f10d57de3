// Command lines and environments, and starting a program with them.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// A growing list of strings, always ended by NULL once it has any, as exec wants.
typedef struct {
    char **items;
    int count;
} weft_words;

// Keeps the word itself, and no copy.
void weft_words_add(weft_words *words, const char *word);

// Adds a copy of each NAME=VALUE of this process that the extended shell pattern does not match.
void weft_words_inherit(weft_words *environment, const char *unwanted);

// For a list whose words all came from the heap: frees them and it.
void weft_words_free(weft_words *words);

// Starts a program, found as by execvp. Each of `streams` that is not -1 takes the place of its
// standard input, output or error. A failure also sets errno.
int weft_start_program(char *const *command, char *const *environment, const int streams[3],
                       pid_t *child);
