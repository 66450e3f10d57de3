// What this rank's connections to other hosts deliver and lose, as the links themselves count it.
#pragma once

#include "base/base.h"

// Whether a notable share of the packets sent since the last look was lost. It looks so seldom that
// it may be called for every message, and says no in between.
bool weft_delivery_suffers(void);

// The highest rate at which payload has been seen to arrive here. A sender cannot tell as
// well, since acknowledgements come in bunches.
typedef struct {
    double rate;    // in bytes a second; zero until enough has been delivered
    double seconds; // for which anything was on the move
    double bytes;   // that arrived meanwhile
} weft_delivery_peak;

// Samples the links during progress, until they have been idle for a while. It may be repeated.
// `found` is called once the peak is unlikely to rise, and must reset the sampling.
void weft_delivery_sample(void (*found)(void));
weft_delivery_peak weft_delivery_so_far(void);

// Ends the sampling, and forgets the peak and the losses so far.
void weft_delivery_reset(void);
void weft_delivery_stop(void);
