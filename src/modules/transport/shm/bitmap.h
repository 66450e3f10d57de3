// Maps in shared memory of which buffers are taken, with a bit for each. Taking a bit acquires what
// its clearing released. The lowest free one is always taken, so only as many buffers are committed
// as have been needed at once.
#pragma once

#include <stdatomic.h>

#include "base/base.h"

// Sets a clear bit from `first`, which begins a word, up to `end`. Gives its number, or else -1.
static inline int weft_bitmap_take(_Atomic uint64_t *words, int first, int end) {
    for (int word = first / 64; 64 * word < end; word++) {
        uint64_t taken = atomic_load(&words[word]);
        while (taken != UINT64_MAX) {
            int number = 64 * word + __builtin_ctzll(~taken);
            if (number >= end)
                return -1;
            uint64_t bit = (uint64_t)1 << number % 64;
            if (atomic_compare_exchange_weak(&words[word], &taken, taken | bit))
                return number;
        }
    }
    return -1;
}

static inline void weft_bitmap_clear(_Atomic uint64_t *words, size_t number) {
    atomic_fetch_and(&words[number / 64], ~((uint64_t)1 << number % 64));
}
