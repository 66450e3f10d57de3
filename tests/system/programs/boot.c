// Exercises src/boot alone, under whichever launcher started it, and prints what it was told.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "boot/boot.h"
#include "check.h"

#define MUST(call) ((call) ? (fprintf(stderr, "%s\n", weft_error_text()), exit(1)) : (void)0)

static weft_boot self;

// Rank 0's value is empty, and rank 1's is as long as a value may be.
static size_t make_value(int rank, unsigned char *value) {
    size_t bytes = rank ? WEFT_BOOT_VALUE / rank : 0;
    for (size_t i = 0; i < bytes; i++)
        value[i] = (unsigned char)(i + rank);
    return bytes;
}

static void check_value(int rank, const char *key) {
    unsigned char expected[WEFT_BOOT_VALUE], value[WEFT_BOOT_VALUE];
    size_t bytes = sizeof value;
    MUST(weft_boot_get(rank, key, value, &bytes));
    CHECK_EQ(bytes, make_value(rank, expected));
    CHECK(!memcmp(value, expected, bytes));
}

static void fetch_until_readable(int descriptor) {
    do
        check_value((self.rank + 1) % self.size, "first");
    while (!poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, 0));
}

int main(void) {
    unsigned char value[WEFT_BOOT_VALUE];
    MUST(weft_boot_start(&self));
    static const char *const keys[] = {"first", "second"};
    for (size_t round = 0; round < WEFT_COUNT(keys); round++) {
        MUST(weft_boot_put(keys[round], value, make_value(self.rank, value)));
        MUST(weft_boot_fence(NULL));
        for (int rank = 0; rank < self.size; rank++)
            check_value(rank, keys[round]);
    }
    for (int round = 0; round < 3; round++)
        MUST(weft_boot_fence(fetch_until_readable));

    char host[256];
    CHECK(!gethostname(host, sizeof host));
    printf("%d/%d %s %d\n", self.rank, self.size, host, WEFT_MAX(self.program, 0));
    weft_boot_finish();
    CHECK(weft_boot_get(self.rank + 1, "first", value, &(size_t){sizeof value}));
    return 0;
}
