#include "engine/copier.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum { HALF = WEFT_COPIER_TRIAL / 2, TRUSTED_BYTES = 4 << 20 };

__attribute__((target("avx"))) static void stream_lines(char *to, const char *from, size_t bytes) {
    for (size_t done = 0; done < bytes; done += WEFT_LINE) {
        const __m256i *line = (const __m256i *)(from + done);
        __m256i low = _mm256_loadu_si256(line), high = _mm256_loadu_si256(line + 1);
        _mm256_stream_si256((__m256i *)(to + done), low);
        _mm256_stream_si256((__m256i *)(to + done) + 1, high);
    }
}

// A part of a line would go to memory on its own, slowly, so a ragged end is padded.
void weft_stream(char *place, const weft_data *data, size_t offset, size_t bytes) {
    size_t done = data->type ? 0 : bytes & -(size_t)WEFT_LINE;
    if (done)
        stream_lines(place, data->base + offset, done);
    _Alignas(WEFT_LINE) char packed[HALF];
    for (size_t part; done < bytes; done += part) {
        part = WEFT_MIN(bytes - done, sizeof packed);
        weft_data_read(data, offset + done, packed, part);
        stream_lines(place + done, packed, part);
    }
    _mm_sfence();
}

void weft_stream_out(char *to, const char *from, size_t bytes) {
    size_t head = WEFT_MIN(bytes, -(uintptr_t)to % WEFT_LINE);
    size_t lines = __builtin_cpu_supports("avx") ? (bytes - head) & -(size_t)WEFT_LINE : 0;
    memcpy(to, from, head);
    if (lines)
        stream_lines(to + head, from + head, lines);
    memcpy(to + head + lines, from + head + lines, bytes - head - lines);
    _mm_sfence();
}

// Streaming also costs the reader a trip to memory, so it must win by a wide margin. It takes two
// trials in a row to change, since an interrupt can spoil one.
void weft_copier_try(weft_copier *copier, char *lines) {
    char source[HALF] = {0};
    copier->until_trial = TRUSTED_BYTES;
    if (!__builtin_cpu_supports("avx"))
        return;
    // A page fault would outweigh either way. The pages may start anywhere in the lines.
    for (size_t at = 0; at <= WEFT_COPIER_TRIAL; at += HALF)
        ((volatile char *)lines)[WEFT_MIN(at, (size_t)WEFT_COPIER_TRIAL - 1)] = 0;
    _mm_mfence();
    uint64_t start = weft_now();
    stream_lines(lines, source, HALF);
    _mm_mfence();
    uint64_t middle = weft_now();
    memcpy(lines + HALF, source, HALF);
    _mm_mfence();
    bool better = 2 * (weft_now() - middle) > 5 * (middle - start);
    if (copier->doubted)
        copier->streams = better;
    copier->doubted = better != copier->streams;
    if (copier->doubted)
        copier->until_trial = 2 * WEFT_COPIER_TRIAL;
}

#else

// Other processors have no such stores, or switch to them by themselves.
void weft_stream(char *place, const weft_data *data, size_t offset, size_t bytes) {
    weft_data_read(data, offset, place, bytes);
}

void weft_stream_out(char *to, const char *from, size_t bytes) {
    memcpy(to, from, bytes);
}

void weft_copier_try(weft_copier *copier, char *lines) {
    (void)lines;
    copier->until_trial = INT64_MAX;
}

#endif
