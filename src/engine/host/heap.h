// libweft's side of the shared heap (heap/heap.h): having it preloaded, and lending it the host's
// file from MPI_Init to MPI_Finalize.
#pragma once

#include "base/error.h"
#include "heap/heap.h"

// If WEFT_HEAP asks for the heap, sets the environment so that programs started from here load it.
void weft_heap_preload(void);

// For the constructor of an MPI library, with the program's arguments. If the heap is asked for and
// no launcher has preloaded it, this starts the program again, provided that it has not yet begun.
void weft_heap_restart_if_missing(char **words);

// The first before the process has any thread of Weft's, and the second once it has joined its
// host.
int weft_heap_prepare(void);
int weft_heap_attach(void);
void weft_heap_detach(void);

// NULL unless it is attached.
extern const weft_heap_calls *weft_heap;

// NULL unless WEFT_HEAP asks for the heap; then "shared", or "private: " and the reason.
const char *weft_heap_status(void);
