// The contract of the filter slot, and what is particular to each filter.
#include <string.h>

#include "check.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/slot.h"
#include "modules/modules.h"

enum { ROOM = WEFT_FILTER_ROOM + WEFT_FILTER_GROWTH };

static char plain[ROOM], encoded[ROOM], decoded[ROOM];
static uint64_t seed = 1;

static const weft_filter *named(const char *name) {
    return (const weft_filter *)weft_module_named(&weft_filter_slot, name);
}

// Returns the encoded frame.
static weft_frame round_trip(const weft_filter *filter, size_t bytes, unsigned alphabet) {
    for (size_t i = 0; i < bytes; i++)
        plain[i] = (char)random_below(&seed, alphabet);
    weft_frame frame = {.bytes = (uint32_t)bytes, .word = {3, 4}};
    frame.bytes = (uint32_t)filter->encode(&frame, plain, encoded, bytes + WEFT_FILTER_GROWTH);
    CHECK(frame.bytes <= bytes + WEFT_FILTER_GROWTH / 2);
    CHECK_EQ(filter->decode(&frame, encoded, decoded, ROOM), bytes);
    CHECK(!memcmp(plain, decoded, bytes));
    return frame;
}

static void check_contract(const weft_filter *filter) {
    for (size_t bytes = 0; bytes <= WEFT_FILTER_ROOM; bytes = bytes < 128 ? bytes + 1 : 2 * bytes)
        for (unsigned alphabet = 1; alphabet <= 256; alphabet *= 4)
            round_trip(filter, bytes, alphabet);
    for (unsigned alphabet = 1; alphabet <= 256; alphabet *= 256) {
        weft_frame frame = round_trip(filter, 1000, alphabet);
        CHECK_EQ(filter->decode(&frame, encoded, decoded, 999), SIZE_MAX);
    }
    CHECK_EQ(filter->decode(&(weft_frame){0}, encoded, decoded, ROOM), SIZE_MAX);
}

static void checksum_finds_every_flipped_bit(const weft_filter *checksum) {
    weft_frame frame = round_trip(checksum, 300, 256);
    for (size_t bit = 0; bit < 8 * frame.bytes; bit++) {
        encoded[bit / 8] ^= (char)(1 << bit % 8);
        CHECK_EQ(checksum->decode(&frame, encoded, decoded, ROOM), SIZE_MAX);
        encoded[bit / 8] ^= (char)(1 << bit % 8);
    }
    frame.envelope.tag++;
    CHECK_EQ(checksum->decode(&frame, encoded, decoded, ROOM), SIZE_MAX);
}

int main(void) {
    weft_modules_register();
    for (int i = 1; i < weft_filter_slot.count; i++)
        check_contract((const weft_filter *)weft_filter_slot.modules[i]);
    checksum_finds_every_flipped_bit(named("checksum"));
    CHECK(round_trip(named("compress"), 100000, 1).bytes < 1000);
    return 0;
}
