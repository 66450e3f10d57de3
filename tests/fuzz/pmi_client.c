// The input is all that a launcher ever answers to a rank that starts, publishes and finishes.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "boot/boot.h"
#include "boot/launcher.h"
#include "fuzz/fuzz.h"

static int ends[2];

// The client does not ask during a fence until its last request has been read.
static void fetch_meanwhile(int descriptor) {
    (void)descriptor;
    char requests[4096], value[8];
    while (read(ends[1], requests, sizeof requests) > 0)
        continue;
    size_t bytes = sizeof value;
    if (!weft_launcher_pmi.get(1, "key", value, &bytes))
        CHECK(bytes <= sizeof value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char number[16];
    fuzz_socket(data, size, ends);
    snprintf(number, sizeof number, "%d", ends[0]);
    setenv("PMI_FD", number, true);
    setenv("PMI_RANK", "0", true);
    setenv("PMI_SIZE", "2", true);
    weft_boot self;
    if (!weft_launcher_pmi.start(&self) && !weft_launcher_pmi.put("key", "value", 5) &&
        !weft_launcher_pmi.fence(fetch_meanwhile))
        weft_launcher_pmi.finish();
    close(ends[0]);
    close(ends[1]);
    return 0;
}
