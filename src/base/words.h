// A growing list of strings, always ended by NULL once it has any, as exec wants. It owns the list
// but not the strings.
#pragma once

#include "base/base.h"

typedef struct {
    char **items;
    int count;
} weft_words;

static inline void weft_words_add(weft_words *words, const char *word) {
    // The room doubles whenever the count reaches a power of two.
    if (!(words->count & (words->count - 1)))
        words->items = weft_resize(words->items, 2 * (size_t)words->count + 2, sizeof(char *));
    words->items[words->count++] = (char *)word;
    words->items[words->count] = NULL;
}
