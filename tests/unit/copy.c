// Every copy routine of this processor moves exactly the bytes asked for, wherever they lie.
#include "base/copy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/base.h"
#include "check.h"

enum { MARGIN = 128, UNTOUCHED = 0x5a, TRIALS = 3000 };

static void copy_inline(char *to, const char *from, size_t bytes) {
    weft_copy(to, from, bytes);
}

// The source ends where its allocation does, so that a sanitizer sees a read past it.
static void check_copy(weft_copy_routine *copy, size_t bytes, size_t to_offset,
                       size_t from_offset) {
    size_t room = to_offset + bytes + MARGIN;
    WEFT_SCOPED char *source = weft_alloc(from_offset + bytes + !bytes);
    WEFT_SCOPED char *target = memset(weft_alloc(room), UNTOUCHED, room);
    for (size_t i = 0; i < bytes; i++)
        source[from_offset + i] = (char)weft_mix(i);
    copy(target + to_offset, source + from_offset, bytes);
    CHECK(!memcmp(target + to_offset, source + from_offset, bytes));
    for (size_t i = 0; i < to_offset; i++)
        CHECK(target[i] == UNTOUCHED);
    for (size_t i = to_offset + bytes; i < room; i++)
        CHECK(target[i] == UNTOUCHED);
}

static void check_overlap(weft_copy_routine *copy, size_t bytes, int shift) {
    char area[1000 + 2 * MARGIN], expected[sizeof area];
    for (size_t i = 0; i < sizeof area; i++)
        area[i] = expected[i] = (char)weft_mix(i);
    memmove(expected + MARGIN + shift, expected + MARGIN, bytes);
    copy(area + MARGIN + shift, area + MARGIN, bytes);
    CHECK(!memcmp(area, expected, sizeof area));
}

static void check_routine(weft_copy_routine *copy, size_t least) {
    for (size_t bytes = least; bytes < 1000; bytes += 1 + bytes / 16)
        for (int shift = -MARGIN; shift <= MARGIN; shift += 1 + abs(shift) / 8)
            check_overlap(copy, bytes, shift);
    for (size_t bytes = least; bytes < 700; bytes++)
        for (size_t offset = 0; offset < WEFT_LINE; offset += 3)
            check_copy(copy, bytes, offset, bytes % 5);
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        uint64_t bits = weft_mix(seed + 1);
        check_copy(copy, least + bits % 9000, (bits >> 20) % 4096, (bits >> 40) % 4096);
    }
    check_copy(copy, (16 << 20) + 77, 16, 5);
}

// As on a processor whose copy is slow when the target is just ahead of the source in its page.
static void copy_with_cliff(char *to, const char *from, size_t bytes) {
    size_t ahead = (size_t)(to - from) % 4096;
    if (ahead > 8 && ahead < 32)
        usleep(50000);
    weft_copy(to, from, bytes);
}

static void copy_slowly(char *to, const char *from, size_t bytes) {
    usleep(10000);
    weft_copy(to, from, bytes);
}

int main(void) {
    CHECK(weft_copy_has_cliff(copy_with_cliff, copy_inline));
    CHECK(!weft_copy_has_cliff(copy_inline, copy_slowly));
    for (weft_copy_routine **each = weft_vector_copies; *each; each++)
        check_routine(*each, WEFT_SHORT_COPY + 1);
    check_routine(copy_inline, 0);
    check_routine(weft_copy_uncached, 0);
    return 0;
}
