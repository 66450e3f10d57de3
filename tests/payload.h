// Payloads that a receiver can check: every byte follows from a key and its position.
#pragma once

#include "check.h"

static inline unsigned char payload_byte(uint64_t key, size_t position) {
    return (unsigned char)((key * 0x9e3779b97f4a7c15u + position * 0x2545f4914f6cdd1du) >> 56);
}

static inline unsigned char *make_payload(uint64_t key, size_t bytes) {
    unsigned char *payload = malloc(bytes + 1);
    for (size_t i = 0; i < bytes; i++)
        payload[i] = payload_byte(key, i);
    return payload;
}

static inline int is_payload(const unsigned char *payload, uint64_t key, size_t bytes) {
    size_t i = 0;
    while (i < bytes && payload[i] == payload_byte(key, i))
        i++;
    return i == bytes;
}

// Mostly small, and sometimes up to 2^`most_bits`.
static inline size_t random_size(uint64_t *seed, int most_bits) {
    int bits = (int)random_below(seed, random_below(seed, 4) ? 10 : (uint64_t)most_bits + 1);
    return random_below(seed, ((uint64_t)1 << bits) + 1);
}
