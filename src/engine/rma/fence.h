// MPI_Win_fence, and the gates that let it do without barriers.
//
// A fence that ends an epoch flushes each target and then takes a barrier. If the window has few
// ranks and uses messages, each rank instead marks the end of its accesses to every other, and
// waits for the others' marks: that takes one trip, and the marks travel with the accesses. A fence
// that only opens an epoch waits for nobody.
//
// After those two kinds a rank cannot tell that a target is through the fence too. So each counts
// them in its exposure, as its *gate*, and an origin's next access is held back until the target's
// count has reached its own.
#pragma once

#include "engine/rma/rma.h"
#include "engine/rma/window.h"

// `first` and `last` say that no accesses precede, or follow. Unless `trusted`, `first` alone is
// believed only if the previous fence was `last`.
int weft_window_fence(weft_window *window, bool first, bool last, bool trusted);

// Holds back what this rank does to the target next, or waits, until that is through the gate.
void weft_target_hold(weft_target *target);

// Waits for the gate of a target whose exposure has been found.
void weft_target_await_gate(weft_target *target);
