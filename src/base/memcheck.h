// Valgrind's memcheck sees only this process's stores. So bytes that another rank has written keep
// the state that they had here, which may be "uninitialised", unless it is told.
#pragma once

#include "base/base.h"

extern bool weft_under_memcheck;
WEFT_COLD void weft_memcheck_define(const void *start, size_t bytes);

WEFT_INLINE void weft_mark_initialised(const void *start, size_t bytes) {
    if (weft_unlikely(weft_under_memcheck))
        weft_memcheck_define(start, bytes);
}
