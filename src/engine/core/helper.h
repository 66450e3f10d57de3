// The helper thread: asleep until a descriptor needs an answer that cannot wait for the program's
// next MPI call. It has every signal blocked and never takes the engine's lock, so its callbacks
// may touch only atomics and state of their own. It starts with the first watch.
#pragma once

#include "base/error.h"

typedef struct weft_watch {
    int descriptor;
    uint32_t events; // for epoll; a hang-up is always reported
    void (*ready)(struct weft_watch *watch);
} weft_watch;

// The watch must live until it is removed by its own callback, or the helper stops.
int weft_helper_watch(weft_watch *watch);
void weft_helper_unwatch(weft_watch *watch);

// Ends the thread, and with it every watch.
void weft_helper_stop(void);
