// However bytes are cut into reads, the parser delivers the same frames and ends the same way.
//
// sources: modules/transport/net/wire.c
#include <stdlib.h>
#include <string.h>

#include "feed.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    // Zeroes follow, so that a short input can hold a frame long enough to be read in place.
    enum { ZEROES = 100000 };
    char *bytes = memcpy(weft_alloc_zero(size + ZEROES, 1), data, size);
    size += size % 2 ? ZEROES : 0;
    weft_parser_state state = feed_stream(bytes, size, size);
    uint64_t digest = feed.digest;
    CHECK_EQ(feed_stream(bytes, size, 1 + size / 50), state);
    CHECK_EQ(feed.digest, digest);
    free(bytes);
    return 0;
}
