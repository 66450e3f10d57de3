#include "base/siphash.h"

#include <endian.h>
#include <string.h>
#include <sys/types.h>

static uint64_t load(const uint8_t *from, size_t bytes) {
    uint64_t word = 0;
    memcpy(&word, from, bytes);
    return le64toh(word);
}

static uint64_t rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static void sip_rounds(uint64_t state[4], int rounds) {
    while (rounds--) {
        state[0] += state[1];
        state[2] += state[3];
        state[1] = rotate(state[1], 13) ^ state[0];
        state[3] = rotate(state[3], 16) ^ state[2];
        state[0] = rotate(state[0], 32) + state[3];
        state[2] += state[1];
        state[1] = rotate(state[1], 17) ^ state[2];
        state[3] = rotate(state[3], 21) ^ state[0];
        state[2] = rotate(state[2], 32);
    }
}

static void absorb(uint64_t state[4], uint64_t word) {
    state[3] ^= word;
    sip_rounds(state, 2);
    state[0] ^= word;
}

static void squeeze(uint64_t state[4], uint8_t *out) {
    sip_rounds(state, 4);
    uint64_t word = htole64(state[0] ^ state[1] ^ state[2] ^ state[3]);
    memcpy(out, &word, sizeof word);
}

void weft_siphash(const uint8_t key[WEFT_SIPHASH_BYTES], const void *message, size_t bytes,
                  uint8_t tag[WEFT_SIPHASH_BYTES]) {
    uint64_t low = load(key, 8), high = load(key + 8, 8);
    uint64_t state[4] = {low ^ 0x736f6d6570736575u, high ^ 0x646f72616e646f6du ^ 0xee,
                         low ^ 0x6c7967656e657261u, high ^ 0x7465646279746573u};
    const uint8_t *next = message;
    for (size_t words = bytes / 8; words; words--, next += 8)
        absorb(state, load(next, 8));
    absorb(state, load(next, bytes % 8) | (uint64_t)bytes << 56);
    state[2] ^= 0xee;
    squeeze(state, tag);
    state[1] ^= 0xdd;
    squeeze(state, tag + 8);
}

bool weft_secrets_equal(const void *first, const void *second, size_t bytes) {
    volatile uint8_t difference = 0;
    for (size_t i = 0; i < bytes; i++)
        difference |= ((const uint8_t *)first)[i] ^ ((const uint8_t *)second)[i];
    return !difference;
}
