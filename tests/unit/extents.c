// The allocator of offsets agrees with a map of bytes, through a seeded run of takes and gives.
#include "engine/host/extents.h"

#include <string.h>

#include "check.h"

enum { SIZE = 600, HOLDERS = 40 };

static weft_extents extents;
static bool taken[SIZE];

// The lowest run of so many free bytes, or SIZE.
static uint64_t first_fit(uint64_t bytes) {
    for (uint64_t end = 0, run = 0; end < SIZE; end++) {
        run = taken[end] ? 0 : run + 1;
        if (run == bytes)
            return end + 1 - bytes;
    }
    return SIZE;
}

int main(void) {
    weft_extent held[HOLDERS] = {0};
    uint64_t seed = 7, used = 0;
    CHECK(weft_extents_give(&extents, 0, SIZE));
    for (int step = 0; step < 50000; step++) {
        weft_extent *own = &held[random_below(&seed, HOLDERS)];
        uint64_t bytes = own->end - own->start;
        if (bytes) {
            CHECK(weft_extents_give(&extents, own->start, bytes));
            CHECK(!weft_extents_give(&extents, own->end - 1, 1));
            memset(taken + own->start, false, bytes);
            used -= bytes;
            *own = (weft_extent){0};
        } else {
            bytes = 1 + random_below(&seed, 60);
            uint64_t expected = first_fit(bytes), start = SIZE;
            CHECK_EQ(weft_extents_take(&extents, bytes, &start), expected < SIZE);
            CHECK_EQ(start, expected);
            if (start == SIZE)
                continue;
            memset(taken + start, true, bytes);
            used += bytes;
            *own = (weft_extent){start, start + bytes};
        }
        CHECK_EQ(extents.free_bytes, SIZE - used);
    }
    return 0;
}
