// What every chapter includes: all that its generated entry points need. See README.md.
#pragma once

#include "base/base.h"
#include "engine/core/lock.h"
#include "mpi/attribute.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/object.h"
#include "mpi/errors.h"
#include "mpi/info.h"
#include "mpi/process/process.h"

#define WEFT_HOT static __attribute__((noinline, flatten, hot))

// A call may turn threads on, so it remembers whether it took the lock.
static inline bool weft_enter(void) {
    if (weft_likely(!weft_threaded))
        return false;
    weft_lock();
    return true;
}

static inline void weft_leave(bool locked) {
    if (weft_unlikely(locked))
        weft_unlock();
}
