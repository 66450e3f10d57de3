// Under an auditor, the loader gives a library its thread-local storage on first use, from malloc.
// If that library provides malloc, as conda-forge's jemalloc does, the two call each other for
// ever.
#pragma once

#include <link.h>

// Has the loader put the storage beside each thread, as it does for a program that is not audited.
// The library must have such storage, there must be room for it, and it must not yet be relocated.
void weft_fix_storage_in_place(const struct link_map *library);
