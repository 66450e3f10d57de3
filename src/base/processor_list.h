// Sets of processors as text, in the kernel's form: "0-3,8".
#pragma once

#include "base/array.h"
#include "base/processors.h"

static inline void weft_processors_add(weft_processors *set, int number) {
    CPU_SET_S(number, sizeof *set, set->sets);
}

static inline bool weft_processors_have(const weft_processors *set, int number) {
    return CPU_ISSET_S(number, sizeof *set, set->sets);
}

// Adds those of the list to `set`. False if it is no such list.
bool weft_processors_read(const char *list, weft_processors *set);

// Appends them in the order in which they are written, of which there may be WEFT_MOST_PROCESSORS.
bool weft_processors_read_in_order(const char *list, weft_ints *numbers);

// The list, to be freed.
char *weft_processors_write(const weft_processors *set);
