// The modules that are built in. Each slot's folder has a list.c with a line for each module; the
// first that can serve is the one used when no rule says otherwise.
#pragma once

#include "engine/slot.h"

// Fills every slot. Later calls do nothing.
void weft_modules_register(void);

// In a list.c: adds the module that is defined as `const TYPE SYMBOL`.
#define WEFT_LIST_MODULE(slot, type, symbol)                                                       \
    do {                                                                                           \
        extern const type symbol;                                                                  \
        weft_slot_add(&(slot), &(symbol).module);                                                  \
    } while (0)
