#include "modules/transport/shm/ring_writer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "base/memcheck.h"
#include "base/portable.h"
#include "engine/channel/frame.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/host/copier.h"
#include "engine/host/doorbell.h"
#include "engine/host/host.h"
#include "modules/transport/shm/blocks.h"
#include "modules/transport/shm/inbox.h"

enum { MOST_PREPARED = 4 << 10 };
enum { LARGE_CELLS = 256, LARGE_BYTES = 256 << 10, EARNED_CELLS = 128, EARNED_BYTES = 47 << 10 };

// A line is several times cheaper to write again once it has left the reader's own cache. So a few
// of a process's large rings send their long payloads round a wider one, which is larger than that
// cache. Its fresh pages cost a millisecond or two, so a link must first have gone round the narrow
// ring, the more often the smaller its payloads. Ranks that share cores have no cache to spare.
enum { LEAST_WIDE = 1 << 10, WIDE_LINKS = 4, EARNS_WIDE = 256 << 10 };

typedef struct {
    weft_link link;
    weft_ring_view ring;
    uint32_t frame_limit; // how far it may write, as last seen
    uint32_t head, tail;  // in the byte ring: where it writes, and where it last saw the receiver
    uint32_t size;        // of the byte ring, for all but large payloads on a wide link
    uint64_t wrapped;     // the sum of the payloads that began a new lap
    bool wide, uses_blocks;
    weft_copier copier;
} writer;

static int wide_links;

WEFT_INLINE bool has_cell(writer *out) {
    if (weft_unlikely(out->ring.frames == out->frame_limit))
        out->frame_limit =
            atomic_load_explicit(&out->ring.shared->cells_read, memory_order_acquire) +
            out->ring.cell_mask + 1;
    return out->ring.frames != out->frame_limit;
}

// How many bytes are free in one run from the head, after wrapping if `bytes` need that. The head
// never catches up with the tail, since that would look like an empty ring.
static uint32_t free_run(writer *out, uint32_t bytes) {
    uint32_t size = out->wide && bytes >= LEAST_WIDE ? out->ring.byte_count : out->size;
    if (out->head >= out->tail) {
        if (out->head + bytes <= size)
            return size - out->head;
        if (bytes >= out->tail)
            return 0;
        out->head = 0;
        out->wrapped += bytes;
        bool can_widen = !out->wide && !weft_crowded && out->size < out->ring.byte_count &&
                         wide_links < WIDE_LINKS;
        if (can_widen && out->wrapped >= EARNS_WIDE && bytes >= LEAST_WIDE) {
            out->wide = true;
            wide_links++;
            madvise(out->ring.shared, weft_ring_view_size(&out->ring),
                    MADV_POPULATE_WRITE); // only a hint
        }
    }
    return out->tail - out->head - WEFT_LINE;
}

WEFT_INLINE void publish(writer *out, const weft_frame *frame, uint32_t end) {
    weft_cell *next = weft_next_cell(&out->ring);
    next->end = end;
    next->frame = *frame;
    atomic_store_explicit(&next->stamp, ++out->ring.frames, memory_order_release);
    weft_doorbell_wake(out->ring.other);
}

// Far cores read large payloads faster from memory than from each other's caches. Only the ring can
// tell whether they are far, so it also gets those for which a trial is due.
WEFT_INLINE bool suits_block(writer *out, uint32_t bytes) {
    if (bytes > WEFT_BLOCK_BYTES || !out->uses_blocks)
        return false;
    if (bytes >= WEFT_COPIER_TRIAL) {
        if (out->copier.streams)
            return false;
        out->copier.until_trial -= bytes;
        if (out->copier.until_trial <= 0)
            return false;
    }
    return weft_blocks.count || weft_blocks_refill(bytes);
}

static void send_in_block(writer *out, const weft_frame *frame, const weft_data *data,
                          size_t offset) {
    weft_held_block block = weft_blocks.held[--weft_blocks.count];
    char *place = weft_block_at(block.number);
    if (frame->bytes <= 2 * block.warm)
        weft_data_read(data, offset, place, frame->bytes);
    else
        weft_copier_write(&out->copier, place, 0, data, offset, frame->bytes);
    weft_mark_initialised(place, weft_whole_lines(frame->bytes)); // a peer writes it next
    publish(out, frame, WEFT_IN_BLOCK | block.number);
}

static bool send_in_ring(writer *out, const weft_frame *frame, const weft_data *data,
                         size_t offset) {
    uint32_t bytes = weft_whole_lines(frame->bytes), room = free_run(out, bytes);
    if (room < bytes) {
        out->tail = atomic_load_explicit(&out->ring.shared->bytes_read, memory_order_acquire);
        room = free_run(out, bytes);
        if (room < bytes)
            return false;
    }
    char *place = out->ring.bytes + out->head;
    // In the first lap the receiver has read nothing there, so a trial would learn nothing.
    weft_copier_write(&out->copier, place, out->wrapped ? room : 0, data, offset, frame->bytes);
    out->head += bytes;
    publish(out, frame, out->head);
    // Takes the next payload's lines from the receiver's cache while this one is on its way,
    // guessing that it will be of the same size.
    if (bytes <= MOST_PREPARED && 2 * bytes <= room &&
        (bytes < WEFT_LEAST_STREAMED || !out->copier.streams))
        for (uint32_t line = 0; line < bytes; line += WEFT_LINE)
            weft_prefetch_to_write(place + bytes + line);
    return true;
}

static bool send_packed(weft_link *link, const weft_frame *frame, const weft_data *data,
                        size_t offset) {
    writer *out = (writer *)link;
    if (!has_cell(out))
        return false;
    if (frame->bytes <= WEFT_IN_CELL) {
        weft_data_read(data, offset, weft_next_cell(&out->ring)->payload, frame->bytes);
        publish(out, frame, 0);
    } else if (suits_block(out, frame->bytes)) {
        send_in_block(out, frame, data, offset);
    } else {
        return send_in_ring(out, frame, data, offset);
    }
    return true;
}

static WEFT_NOINLINE bool send_longer(weft_link *link, const weft_frame *frame,
                                      const void *payload) {
    weft_data data = weft_data_bytes(payload, frame->bytes);
    return send_packed(link, frame, &data, 0);
}

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    writer *out = (writer *)link;
    if (frame->bytes > WEFT_IN_CELL || !has_cell(out))
        return send_longer(link, frame, payload);
    weft_copy(weft_next_cell(&out->ring)->payload, payload, frame->bytes);
    publish(out, frame, 0);
    return true;
}

static void close_writer(weft_link *link) {
    writer *out = (writer *)link;
    wide_links -= out->wide;
    munmap(out->ring.shared, weft_ring_view_size(&out->ring));
    weft_copier_clear(&out->copier);
    free(out);
}

// Makes a ring like `header`. It uses `size` of its bytes until it is wide. On a crowded host the
// two ends seldom run at once, so small pieces would overlap nothing.
static int open_ring(const weft_ring *header, uint32_t size, weft_mailbox *reader,
                     weft_link **link) {
    size_t bytes = weft_ring_size(header->cell_count, header->byte_count);
    uint64_t offset;
    weft_ring *shared = NULL;
    WEFT_TRY(weft_host_reserve(bytes, &offset));
    int error = weft_host_map(offset, bytes, (void **)&shared);
    if (error) {
        weft_host_release(offset, bytes);
        return error;
    }
    memcpy(shared, header, sizeof *shared);
    writer *out = weft_alloc(sizeof *out);
    *out = (writer){.link = {.send = send_frame,
                             .send_packed = send_packed,
                             .close = close_writer,
                             .room = WEFT_MIN(size / 4, WEFT_BLOCK_BYTES) + WEFT_FILTER_GROWTH,
                             .piece = weft_crowded ? WEFT_BLOCK_BYTES : WEFT_SHM_PIECE,
                             .packed_piece = weft_crowded ? 0 : WEFT_SHM_PACKED_PIECE},
                    .ring = weft_ring_view_of(shared, reader),
                    .uses_blocks = !header->earned,
                    .size = size};
    *link = &out->link;
    weft_inbox_post(reader, &shared->arrival, offset);
    return WEFT_OK;
}

int weft_large_ring_open(weft_mailbox *reader, uint32_t number, weft_link **link) {
    WEFT_TRY(weft_blocks_start());
    weft_ring header = {.arrival = {.sender = weft_self.boot.rank, .link = number},
                        .cell_count = LARGE_CELLS,
                        .byte_count = WEFT_LARGE_RING_BYTES};
    return open_ring(&header, LARGE_BYTES, reader, link);
}

int weft_earned_ring_open(weft_mailbox *reader, uint32_t number, weft_link **link) {
    weft_ring header = {.arrival = {.sender = weft_self.boot.rank, .link = number},
                        .cell_count = EARNED_CELLS,
                        .byte_count = EARNED_BYTES,
                        .earned = true};
    return open_ring(&header, EARNED_BYTES, reader, link);
}

bool weft_ring_return_if_revoked(weft_link *link) {
    writer *out = (writer *)link;
    if (!atomic_load(&out->ring.shared->revoked))
        return false;
    atomic_store(&out->ring.shared->closed, true);
    weft_signal_rings_changed(out->ring.other);
    close_writer(link);
    return true;
}
