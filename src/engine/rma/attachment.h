// The memory that is attached to a dynamic window. A rank lists some of its own in the host's file
// too, so that origins on its host can check their accesses, and reach the memory by themselves.
#pragma once

#include "base/base.h"
#include "datatype/type.h"
#include "engine/rma/rma.h"
#include "engine/rma/window.h"

int weft_window_attach(weft_window *window, void *base, int64_t bytes);
int weft_window_detach(weft_window *window, const void *base);
void weft_window_detach_all(weft_window *window);

// Checks an access that spans the addresses from `first` up to `end`.
int weft_window_check_attached(const weft_window *window, int64_t base, const weft_type *type,
                               size_t bytes, int64_t first, int64_t end);

// For a target whose exposure has been found, in a job that cannot move: what to call `first` for
// engine/host/cross_memory.h. Zero unless one listed attachment holds all up to `end`.
uint64_t weft_target_find_attached(const weft_target *target, int64_t first, int64_t end);
