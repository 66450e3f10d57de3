#include "base/checksum.h"

// Compiled in from its header, so that the library still needs only the C library.
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t weft_checksum(const void *data, size_t bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(data, bytes, seed);
}
