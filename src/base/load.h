// Parts of Weft that need more than the C library are objects of their own in lib/weft, beside this
// library, and are loaded on first use. They stay loaded.
#pragma once

#include "base/error.h"

// Loads lib/weft/PART.so and finds `symbol` in it.
int weft_load(const char *part, const char *symbol, const void **address);

// The folder that holds this library.
extern const char *weft_library_folder;
