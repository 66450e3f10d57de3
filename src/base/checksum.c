#include "base/checksum.h"

#ifdef WEFT_WITHOUT_XXHASH
#include "base/siphash.h"

uint64_t weft_checksum(const void *data, size_t bytes, uint64_t seed) {
    uint64_t key[2] = {seed}, tag[2];
    weft_siphash((const uint8_t *)key, data, bytes, (uint8_t *)tag);
    return tag[0];
}
#else
// Compiled in from its header, so that the library still needs only the C library.
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t weft_checksum(const void *data, size_t bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(data, bytes, seed);
}
#endif
