// Seeded random numbers (SplitMix64), the same on every machine. Not for secrets.
#pragma once

#include "base/base.h"

static inline uint64_t weft_random(uint64_t *seed) {
    return weft_mix(*seed += 0x9e3779b97f4a7c15u);
}

// A number in [0, bound).
static inline int weft_random_below(uint64_t *seed, int bound) {
    return (int)(weft_random(seed) % (uint64_t)bound);
}

// A number in [0, 1).
static inline double weft_random_unit(uint64_t *seed) {
    return (double)(weft_random(seed) >> 11) * 0x1p-53;
}

static inline void weft_shuffle(uint64_t *seed, int *items, int count) {
    for (int i = count - 1; i > 0; i--) {
        int other = weft_random_below(seed, i + 1), item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}
