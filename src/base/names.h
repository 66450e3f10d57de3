// Numbers distinct strings 0, 1, ... in the order in which they are added. All zeros is empty.
#pragma once

#include "base/array.h"

typedef struct {
    char **items;
    int count;
    int *slots; // open addressing: a name's number plus one
    size_t slot_count;
} weft_names;

// The name's number. A new name is copied.
int weft_names_add(weft_names *names, const char *name);

// The name's number, or -1.
int weft_names_find(const weft_names *names, const char *name);

void weft_names_free(weft_names *names);
