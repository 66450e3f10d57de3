#include "base/base.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/error.h"

static void *granted(void *memory) {
    if (!memory)
        weft_panic("out of memory");
    return memory;
}

void *weft_alloc(size_t bytes) {
    return granted(malloc(WEFT_MAX(bytes, 1)));
}

// For small blocks glibc's malloc has a cache in each thread, which its calloc passes by. The
// compiler would turn malloc and memset back into calloc.
void *weft_alloc_zero(size_t count, size_t size) {
    enum { SMALL = 1024 };
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes <= SMALL) {
        void *memory = weft_alloc(bytes);
        explicit_bzero(memory, bytes);
        return memory;
    }
    return granted(calloc(WEFT_MAX(count, 1), WEFT_MAX(size, 1)));
}

void *weft_resize(void *memory, size_t count, size_t size) {
    return granted(reallocarray(memory, WEFT_MAX(count, 1), WEFT_MAX(size, 1)));
}

char *weft_copy_text(const char *text) {
    return granted(strdup(text));
}

char *weft_format(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return granted(length < 0 ? NULL : text);
}

uint64_t weft_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

uint64_t weft_deadline(double seconds) {
    return weft_now() + (uint64_t)(WEFT_MIN(seconds, 1e9) * 1e9);
}

int weft_milliseconds_until(uint64_t deadline) {
    uint64_t now = weft_now();
    if (!deadline)
        return -1;
    return now >= deadline ? 0 : (int)WEFT_MIN((deadline - now) / 1000000 + 1, INT_MAX);
}
