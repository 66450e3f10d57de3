// The modules that are built in. Each slot's folder has a list.c with a line for each module; the
// first that can serve is the one used when no rule says otherwise.
#pragma once

#include "engine/slot.h"

// Fills every slot. Later calls do nothing.
void weft_modules_register(void);

// In a list.c: adds the module that is defined as `const TYPE SYMBOL`, unless the build leaves it
// out (choose.cmake). The compiler decides that test, so nothing then refers to the module.
#define WEFT_LIST_MODULE(slot, type, symbol)                                                       \
    do {                                                                                           \
        extern const type symbol;                                                                  \
        if (!__builtin_strstr(WEFT_LEFT_OUT, " " #symbol " "))                                     \
            weft_slot_add(&(slot), &(symbol).module);                                              \
    } while (0)
