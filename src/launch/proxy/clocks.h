// Monotonic clocks start when their hosts do. A moved rank keeps those of its proxy's host, so
// that its deadlines and measurements hold. This rests on the hosts' wall clocks agreeing.
#pragma once

#include "base/base.h"

// How far the monotonic clock and the one since boot are ahead of the wall clock.
typedef struct {
    int64_t nanoseconds[2];
} weft_clocks;

weft_clocks weft_clocks_read(void);

// Gives such clocks to this process's future children, if the kernel has time namespaces.
void weft_clocks_adopt(const weft_clocks *wanted);
