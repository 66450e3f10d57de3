// A priority queue for keys that only rise, as links' shares do while a network fills. Items wait
// unsorted on rungs, each for a range of keys. Only those of the lowest rung need a heap, which
// then stays small enough for the cache, and putting an item back on a later rung costs one store.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"

typedef struct {
    weft_ints *rungs;
    int room, count; // of rungs: the most, and those that the keys now span
    uint64_t lowest; // the bits of the lowest key
    int shift;       // a rung spans 2^shift successive doubles
} weft_ladder;

static inline weft_ladder weft_ladder_make(int items) {
    int room = WEFT_MIN(items / 64 + 1, 4096);
    return (weft_ladder){WEFT_NEW(weft_ints, room), .room = room};
}

static inline void weft_ladder_free(weft_ladder *ladder) {
    for (int i = 0; i < ladder->room; i++)
        free(ladder->rungs[i].items);
    free(ladder->rungs);
}

// Positive doubles are in the order of their bits.
static inline uint64_t weft_key_bits(double key) {
    uint64_t bits;
    memcpy(&bits, &key, sizeof bits);
    return key > 0 ? bits : 0;
}

// Spreads the rungs of an empty ladder over the keys to come.
static inline void weft_ladder_span(weft_ladder *ladder, double lowest, double highest) {
    ladder->lowest = weft_key_bits(lowest);
    uint64_t range = highest > lowest ? weft_key_bits(highest) - ladder->lowest : 0;
    for (ladder->shift = 0; range >> ladder->shift >= (uint64_t)ladder->room;)
        ladder->shift++;
    ladder->count = (int)(range >> ladder->shift) + 1;
}

// A key outside the span belongs to the nearest rung.
static inline int weft_ladder_rung(const weft_ladder *ladder, double key) {
    uint64_t above = WEFT_MAX(weft_key_bits(key), ladder->lowest) - ladder->lowest;
    return (int)WEFT_MIN(above >> ladder->shift, (uint64_t)ladder->count - 1);
}
