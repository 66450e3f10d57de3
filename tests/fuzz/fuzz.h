// What fuzz targets share: the entry point, and the input in the forms that parsers take.
#pragma once

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "check.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// The input as a string, to be freed.
static inline char *fuzz_text(const uint8_t *data, size_t size) {
    return memcpy(weft_alloc_zero(size + 1, 1), data, size);
}

// Makes a pair of sockets. The first reads the input, or as much as a socket holds, and then its
// end; what is written to the first waits in the second. The caller closes both.
static inline void fuzz_socket(const uint8_t *data, size_t size, int ends[2]) {
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    CHECK(send(ends[1], data, size, 0) >= 0);
    CHECK(!shutdown(ends[1], SHUT_WR));
}
