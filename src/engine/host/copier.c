#include "engine/host/copier.h"

enum { HALF = WEFT_COPIER_TRIAL / 2, TRUSTED_BYTES = 4 << 20 };

// A part of a line would go to memory on its own, slowly, so a ragged end is padded.
void weft_stream(char *place, const weft_data *data, size_t offset, size_t bytes) {
    size_t done = data->type ? 0 : bytes & -(size_t)WEFT_LINE;
    if (done)
        weft_copy_uncached(place, data->base + offset, done);
    _Alignas(WEFT_LINE) char packed[HALF];
    for (size_t part; done < bytes; done += part) {
        part = WEFT_MIN(bytes - done, sizeof packed);
        weft_data_read(data, offset + done, packed, part);
        weft_copy_uncached(place + done, packed, weft_round_up(part, WEFT_LINE));
    }
}

// Nanoseconds until the stores have all landed.
static uint64_t time_copy(weft_copy_routine *copy, char *lines) {
    char source[HALF] = {0};
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t start = weft_now();
    copy(lines, source, HALF);
    atomic_thread_fence(memory_order_seq_cst);
    return weft_now() - start;
}

// Streaming also costs the reader a trip to memory, so it must win by a wide margin. It takes two
// trials in a row to change, since an interrupt can spoil one.
void weft_copier_try(weft_copier *copier, char *lines) {
    copier->until_trial = weft_can_stream ? TRUSTED_BYTES : INT64_MAX;
    if (!weft_can_stream)
        return;
    // A page fault would outweigh either way. The pages may start anywhere in the lines.
    for (size_t at = 0; at <= WEFT_COPIER_TRIAL; at += HALF)
        ((volatile char *)lines)[WEFT_MIN(at, (size_t)WEFT_COPIER_TRIAL - 1)] = 0;
    uint64_t streamed = time_copy(weft_copy_uncached, lines);
    uint64_t cached = time_copy(weft_copy_long, lines + HALF);
    bool better = 2 * cached > 5 * streamed;
    if (copier->doubted)
        copier->streams = better;
    copier->doubted = better != copier->streams;
    if (copier->doubted)
        copier->until_trial = 2 * WEFT_COPIER_TRIAL;
}
