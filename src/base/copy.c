#include "base/copy.h"

#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, TRIAL_BYTES = 4 * PAGE, TRIAL_REPEATS = 3, CLIFF_FACTOR = 3 };

static void copy_by_library(char *to, const char *from, size_t bytes) {
    memmove(to, from, bytes);
}

// The least of a few times, since a page fault or an interrupt can spoil one.
static uint64_t time_routine(weft_copy_routine *routine, char *to, const char *from) {
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < TRIAL_REPEATS; i++) {
        uint64_t start = weft_now();
        routine(to, from, TRIAL_BYTES);
        uint64_t taken = weft_now() - start;
        least = WEFT_MIN(least, taken);
    }
    return least;
}

bool weft_copy_has_cliff(weft_copy_routine *routine, weft_copy_routine *reference) {
    static const int distances[] = {1, 16, 48, PAGE - 16};
    size_t room = 2 * TRIAL_BYTES + PAGE;
    char *from =
        mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (from == MAP_FAILED)
        return true;
    bool cliff = false;
    for (size_t i = 0; i < WEFT_COUNT(distances) && !cliff; i++) {
        char *to = from + TRIAL_BYTES + distances[i];
        uint64_t bound = CLIFF_FACTOR * time_routine(reference, to, from);
        cliff = time_routine(routine, to, from) >= bound;
    }
    munmap(from, room);
    return cliff;
}

#if defined(__x86_64__)
#include <immintrin.h>

// A copy that is larger than the caches would only push out of them what the program still needs.
static size_t least_uncached = SIZE_MAX;

WEFT_INLINE bool overlap(const char *to, const char *from, size_t bytes) {
    return (uintptr_t)to - (uintptr_t)from + bytes < 2 * bytes;
}

// The library gives up `rep movsb` for a copy that is longer than a core's own cache.
static void copy_by_library_in_pieces(char *to, const char *from, size_t bytes) {
    enum { PIECE = 256 << 10 };
    if (weft_likely(bytes <= PIECE) || bytes >= least_uncached || overlap(to, from, bytes)) {
        memmove(to, from, bytes);
        return;
    }
    for (size_t done = 0; done < bytes; done += PIECE)
        memmove(to + done, from + done, WEFT_MIN(bytes - done, (size_t)PIECE));
}

// Defines a copy by vectors of `width` bytes. In the loop the stores are aligned, and the ragged
// ends are covered by vectors that overlap it.
#define DEFINE_COPY(name, instructions, width)                                                     \
    __attribute__((target(instructions))) static void name(char *to, const char *from,             \
                                                           size_t bytes) {                         \
        typedef char vector __attribute__((vector_size(width), aligned(1), may_alias));            \
        if (weft_unlikely(bytes >= least_uncached || overlap(to, from, bytes))) {                  \
            weft_copy_uncached(to, from, bytes);                                                   \
            return;                                                                                \
        }                                                                                          \
        size_t last = bytes - sizeof(vector);                                                      \
        size_t done = sizeof(vector) - (uintptr_t)to % sizeof(vector);                             \
        *(vector *)to = *(const vector *)from;                                                     \
        for (; done + 4 * sizeof(vector) <= bytes; done += 4 * sizeof(vector)) {                   \
            const vector *in = (const vector *)(from + done);                                      \
            vector *out = (vector *)(to + done);                                                   \
            vector first = in[0], second = in[1], third = in[2], fourth = in[3];                   \
            out[0] = first;                                                                        \
            out[1] = second;                                                                       \
            out[2] = third;                                                                        \
            out[3] = fourth;                                                                       \
        }                                                                                          \
        for (; done < last; done += sizeof(vector)) {                                              \
            *(vector *)(to + done) = *(const vector *)(from + done);                               \
            __asm__(""); /* or the compiler would make a call to memcpy of this loop */            \
        }                                                                                          \
        *(vector *)(to + last) = *(const vector *)(from + last);                                   \
    }

DEFINE_COPY(copy_sse2, "sse2", 16)
DEFINE_COPY(copy_avx2, "avx2", 32)
DEFINE_COPY(copy_avx512, "avx512f,avx512bw", 64)

weft_copy_routine *weft_copy_long = copy_sse2;
weft_copy_routine *weft_vector_copies[4] = {copy_sse2};
bool weft_can_stream;

__attribute__((constructor)) static void choose_routine(void) {
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2")) {
        weft_copy_long = weft_vector_copies[1] = copy_avx2;
        weft_can_stream = true;
        least_uncached = 16 << 20;
    }
    // Processors that had AVX-512 before VBMI lower their clock when it is used.
    if (weft_can_stream && __builtin_cpu_supports("avx512vbmi"))
        weft_copy_long = weft_vector_copies[2] = copy_avx512;
    if (!weft_copy_has_cliff(copy_by_library, weft_copy_long))
        weft_copy_long = copy_by_library_in_pieces;
}

__attribute__((target("avx2"))) static void stream_lines(char *to, const char *from, size_t bytes) {
    for (size_t done = 0; done < bytes; done += WEFT_LINE) {
        const __m256i *line = (const __m256i *)(from + done);
        __m256i low = _mm256_loadu_si256(line), high = _mm256_loadu_si256(line + 1);
        _mm256_stream_si256((__m256i *)(to + done), low);
        _mm256_stream_si256((__m256i *)(to + done) + 1, high);
    }
    _mm_sfence();
}

void weft_copy_uncached(char *to, const char *from, size_t bytes) {
    if (overlap(to, from, bytes)) {
        memmove(to, from, bytes);
        return;
    }
    size_t head = WEFT_MIN(bytes, -(uintptr_t)to % WEFT_LINE);
    size_t lines = weft_can_stream ? (bytes - head) / WEFT_LINE * WEFT_LINE : 0;
    weft_copy(to, from, head);
    if (lines)
        stream_lines(to + head, from + head, lines);
    weft_copy(to + head + lines, from + head + lines, bytes - head - lines);
}

#else

// Elsewhere the C library copies by vectors, and the processor bypasses its caches by itself.
weft_copy_routine *weft_copy_long = copy_by_library;
weft_copy_routine *weft_vector_copies[1];
bool weft_can_stream;

void weft_copy_uncached(char *to, const char *from, size_t bytes) {
    weft_copy(to, from, bytes);
}

#endif
