// Writing into shared memory that another rank will read.
//
// Between cores that share a cache, ordinary stores are fastest. Between dies or sockets each line
// has to be taken back from the reader's cache, and stores that stream past the caches to memory
// can be five times as fast. A virtual machine hides which is the case, and moves its cores, so a
// copier times both now and then.
#pragma once

#include "base/base.h"
#include "base/copy.h"
#include "engine/core/data.h"
#include "engine/core/selector.h"

enum { WEFT_LEAST_STREAMED = 512, WEFT_COPIER_TRIAL = 8 << 10 };

// Private to the writer. Starts as zero.
typedef struct {
    int64_t until_trial; // in bytes written
    bool streams;
    weft_selector *selector; // made for the first trial
} weft_copier;

void weft_copier_clear(weft_copier *copier);

// One round of a trial: times both ways on WEFT_COPIER_TRIAL bytes at `lines`, and overwrites them.
// The reader was the last to use them.
void weft_copier_try(weft_copier *copier, char *lines);

// Like weft_data_read, to a place that starts a cache line. The rest of its last line may be
// overwritten. The stores are ordered before any later one.
void weft_stream(char *place, const weft_data *data, size_t offset, size_t bytes);

// The same, by the faster way. A trial may overwrite up to `room` bytes at `place`.
WEFT_INLINE void weft_copier_write(weft_copier *copier, char *place, size_t room,
                                   const weft_data *data, size_t offset, size_t bytes) {
    if (bytes >= WEFT_LEAST_STREAMED) {
        copier->until_trial -= (int64_t)bytes;
        if (weft_unlikely(copier->until_trial < 0) && room >= WEFT_COPIER_TRIAL)
            weft_copier_try(copier, place);
        if (copier->streams) {
            weft_stream(place, data, offset, bytes);
            return;
        }
    }
    weft_data_read(data, offset, place, bytes);
}

// Like weft_data_write, to one block of a collective. Blocks this large would not stay in the
// caches anyway, so reading their lines in order to write them would be a waste.
enum { WEFT_UNCACHED_BLOCK = 4 << 20 };
WEFT_INLINE void weft_block_write(const weft_data *data, size_t offset, const void *in,
                                  size_t bytes) {
    if (weft_unlikely(data->bytes >= WEFT_UNCACHED_BLOCK) && !data->type && bytes)
        weft_copy_uncached(data->base + offset, in, bytes);
    else
        weft_data_write(data, offset, in, bytes);
}
