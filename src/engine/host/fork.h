// Keeps a child that the program forks out of the memory that MPI gave the program.
//
// That memory is shared with other ranks, so the kernel would share it with the child too. Instead
// the child gets a copy of what is this rank's own, as it was at the fork, and of all of a small
// window. Other ranks' parts of a large one are copied page by page as the child writes to them.
#pragma once

#include <pthread.h>

#include "base/base.h"

enum { WEFT_MOST_COPIED_WHOLE = 16 << 20 }; // bytes of a window, over the ranks of this host

// Call before handing out such memory.
void weft_fork_watch(void);

// Held across a fork, which any thread may make, and so round each change to the set of blocks or
// of windows.
extern pthread_mutex_t weft_fork_mutex;

// True in the child, which must leave the host's file alone.
extern bool weft_forked;

// Set once there are windows. It calls back with the memory that they map outside this rank's
// blocks: all of it, or with `copied`, what is to be copied during the fork.
typedef void weft_mapping_callback(char *start, size_t bytes, uint64_t offset);
extern void (*weft_each_window_mapping)(weft_mapping_callback *callback, bool copied);
