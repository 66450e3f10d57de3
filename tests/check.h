// Assertions and seeded random numbers for the C tests. A failed check ends the process, and with
// it the job.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check_true(!!(condition), #condition, __FILE__, __LINE__)
#define CHECK_EQ(actual, expected)                                                                 \
    check_equal((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)

// Whether this is the standard ABI, which refuses some erroneous calls that MPICH's carries out.
#ifdef MPI_ABI
enum { STRICT = 1 };
#else
enum { STRICT = 0 };
#endif

static inline void check_true(int holds, const char *text, const char *file, int line) {
    if (holds)
        return;
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    _Exit(1);
}

static inline void check_equal(long long actual, long long expected, const char *text,
                               const char *file, int line) {
    if (actual == expected)
        return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, actual, expected);
    _Exit(1);
}

// A number in [0, bound), advancing `seed`.
static inline uint64_t random_below(uint64_t *seed, uint64_t bound) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (*seed >> 24) % bound;
}
