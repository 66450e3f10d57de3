#include "engine/host/copier.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { HALF = WEFT_COPIER_TRIAL / 2, TRUSTED_BYTES = 4 << 20 };
// Packed at a time: enough for several columns of a matrix, which are then transposed together.
enum { PACKED_BYTES = 16 << 10 };
enum { STREAMED, CACHED, WAYS };

// Streaming also costs the reader a trip to memory, so it must win by a wide margin.
static const float STREAMING_HANDICAP = 2.5f;

static const weft_selector_rules rules = {.enough = {{.calls = 1}},
                                          .rounds = 3,
                                          .first_rest = TRUSTED_BYTES,
                                          .longest_rest = TRUSTED_BYTES};

// A part of a line would go to memory on its own, slowly, so a ragged end is padded.
void weft_stream(char *place, const weft_data *data, size_t offset, size_t bytes) {
    size_t done = data->type ? 0 : bytes & -(size_t)WEFT_LINE;
    if (done)
        weft_copy_uncached(place, data->base + offset, done);
    _Alignas(WEFT_LINE) char packed[PACKED_BYTES];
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

static weft_selector *selector_of(weft_copier *copier) {
    if (!copier->selector) {
        copier->selector = weft_alloc(sizeof *copier->selector);
        weft_selector_init(copier->selector, &rules, WAYS, CACHED);
        copier->selector->ways[STREAMED].handicap = STREAMING_HANDICAP;
    }
    return copier->selector;
}

void weft_copier_clear(weft_copier *copier) {
    free(copier->selector);
    *copier = (weft_copier){0};
}

void weft_copier_try(weft_copier *copier, char *lines) {
    if (!weft_can_stream) {
        copier->until_trial = INT64_MAX;
        return;
    }
    weft_selector *selector = selector_of(copier);
    if (!selector->in_trial)
        weft_selector_begin_trial(selector);
    // A page fault would outweigh either way. The pages may start anywhere in the lines.
    for (size_t at = 0; at <= WEFT_COPIER_TRIAL; at += HALF)
        ((volatile char *)lines)[WEFT_MIN(at, (size_t)WEFT_COPIER_TRIAL - 1)] = 0;
    weft_selector_report(selector, STREAMED, time_copy(weft_copy_uncached, lines), HALF);
    weft_selector_report(selector, CACHED, time_copy(weft_copy_long, lines + HALF), HALF);
    copier->streams = selector->leader == STREAMED;
    // The next round needs other lines.
    copier->until_trial = selector->in_trial ? 2 * WEFT_COPIER_TRIAL : selector->rest;
}
