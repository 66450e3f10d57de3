// The sending ends of shm links, and the module.
#include "base/memcheck.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/host/copier.h"
#include "engine/host/doorbell.h"
#include "engine/host/host.h"
#include "engine/peer/peer.h"
#include "modules/transport/shm/ring.h"
#include "modules/transport/shm/shm.h"

enum { PIECE = 8 << 10, MOST_PREPARED = 4 << 10 };

// With at most FEW_RANKS on the host, each link has a large ring. Otherwise it tries for a small
// one after every so many frames.
enum { FEW_RANKS = 16, LARGE_CELLS = 256, LARGE_BYTES = 256 << 10 };
enum { EARNING_FRAMES = 32, EARNED_CELLS = 128, EARNED_BYTES = 47 << 10 };

// A line is several times cheaper to write again once it has left the reader's own cache. So a few
// of a process's large rings send their long payloads round a wider one, which is larger than that
// cache. Its fresh pages cost a millisecond or two, so a link must first have gone round the narrow
// ring, the more often the smaller its payloads.
enum { WIDE_BYTES = 1 << 20, LEAST_WIDE = 1 << 10, WIDE_LINKS = 4, EARNS_WIDE = 256 << 10 };

typedef struct {
    weft_link link;
    weft_ring_view ring;
    uint32_t frame_limit; // how far it may write, as last seen
    uint32_t head, tail;  // in the byte ring: where it writes, and where it last saw the receiver
    uint32_t size;        // of the byte ring, for all but large payloads on a wide link
    uint64_t wrapped;     // the sum of the payloads that began a new lap
    bool wide;
    weft_copier copier;

    weft_inbox inbox; // the receiver's
    uint32_t number;  // among this process's links
    uint32_t inbox_frames;
    weft_list in_earners;
} writer;

static weft_list earners = WEFT_LIST_EMPTY(earners); // writers that have earned a ring
static int wide_links;

// Through a ring.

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
        bool can_widen = !out->wide && out->size < out->ring.byte_count && wide_links < WIDE_LINKS;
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
    if (bytes > WEFT_BLOCK_BYTES || !out->ring.blocks->count)
        return false;
    if (bytes < PIECE)
        return true;
    if (out->copier.streams)
        return false;
    out->copier.until_trial -= bytes;
    return out->copier.until_trial > 0;
}

static void send_in_block(writer *out, const weft_frame *frame, const weft_data *data,
                          size_t offset) {
    weft_held_block block = out->ring.blocks->held[--out->ring.blocks->count];
    if (frame->bytes <= 2 * block.warm)
        weft_data_read(data, offset, block.bytes, frame->bytes);
    else
        weft_copier_write(&out->copier, block.bytes, frame->bytes, data, offset, frame->bytes);
    weft_mark_initialised(block.bytes, weft_whole_lines(frame->bytes)); // the peer writes it next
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

// Of the ring's `most` bytes, it uses `size` until it is wide.
static int open_ring(writer *out, uint32_t cells, uint32_t size, uint32_t most,
                     weft_block_pool *blocks) {
    size_t bytes = weft_ring_size(cells, most);
    uint64_t offset;
    weft_ring *shared = NULL;
    WEFT_TRY(weft_host_reserve(bytes, &offset));
    int error = weft_host_map(offset, bytes, (void **)&shared);
    if (error) {
        weft_host_release(offset, bytes);
        return error;
    }
    shared->arrival = (weft_arrival){.sender = weft_self.boot.rank, .link = out->number};
    shared->cell_count = cells;
    shared->byte_count = most;
    shared->blocks = blocks->offset;
    shared->earned = out->inbox.head != NULL;
    out->ring = weft_ring_view_of(shared, out->inbox.owner, blocks);
    out->frame_limit = out->head = out->tail = 0;
    out->wrapped = 0;
    out->size = size;
    out->link.send = send_frame;
    out->link.send_packed = send_packed;
    weft_inbox_post(out->inbox.owner, &shared->arrival, offset);
    return WEFT_OK;
}

static void unmap_ring(writer *out) {
    munmap(out->ring.shared, weft_ring_view_size(&out->ring));
    out->ring.shared = NULL;
    weft_list_move(&out->in_earners, NULL);
}

// Through the inbox.

static void try_for_ring(writer *out) {
    if (!weft_inbox_claim_ring(&out->inbox))
        return;
    if (open_ring(out, EARNED_CELLS, EARNED_BYTES, EARNED_BYTES, &weft_no_blocks))
        weft_inbox_return_ring(&out->inbox);
    else
        weft_list_move(&out->in_earners, &earners);
}

static bool post_packed(weft_link *link, const weft_frame *frame, const weft_data *data,
                        size_t offset) {
    writer *out = (writer *)link;
    uint64_t name = weft_inbox_take(&out->inbox, frame->bytes);
    if (!name)
        return false;
    weft_inbox_buffer *buffer = weft_inbox_at(&out->inbox, name);
    buffer->arrival = (weft_arrival){.sender = weft_self.boot.rank, .link = out->number};
    buffer->frame = *frame;
    weft_data_read(data, offset, buffer->payload, frame->bytes);
    weft_inbox_post(out->inbox.owner, &buffer->arrival, name);
    if (++out->inbox_frames % EARNING_FRAMES == 0)
        try_for_ring(out);
    return true;
}

static bool post_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_data data = weft_data_bytes(payload, frame->bytes);
    return post_packed(link, frame, &data, 0);
}

static void use_inbox(writer *out) {
    out->link.send = post_frame;
    out->link.send_packed = post_packed;
}

void weft_shm_return_rings(void) {
    weft_list_each_of (writer, out, &earners, in_earners) {
        if (!atomic_load(&out->ring.shared->revoked))
            continue;
        atomic_store(&out->ring.shared->closed, true);
        unmap_ring(out);
        use_inbox(out);
        weft_signal_rings_changed(out->inbox.owner);
    }
}

// The module.

static void close_writer(weft_link *link) {
    writer *out = (writer *)link;
    wide_links -= out->wide;
    if (out->ring.shared)
        unmap_ring(out);
    weft_inbox_unmap(&out->inbox);
    weft_copier_clear(&out->copier);
    free(out);
}

static int start_with_ring(writer *out, int peer) {
    weft_block_pool *blocks;
    WEFT_TRY(weft_blocks_offer(peer, &blocks));
    out->link.room = LARGE_BYTES / 4 + WEFT_FILTER_GROWTH;
    return open_ring(out, LARGE_CELLS, LARGE_BYTES, WIDE_BYTES, blocks);
}

static int start_with_inbox(writer *out) {
    out->link.room = WEFT_INBOX_ROOM;
    use_inbox(out);
    return weft_inbox_map(&out->inbox);
}

static int open_writer(int peer, const void *address, size_t address_bytes, weft_link **link) {
    static uint32_t opened;
    (void)address, (void)address_bytes;
    writer *out = weft_alloc(sizeof *out);
    *out = (writer){.link = {.close = close_writer, .piece = PIECE},
                    .inbox = {.owner = weft_peers[peer].mailbox},
                    .number = ++opened};
    weft_list_init(&out->in_earners);
    int error = weft_host.ranks <= FEW_RANKS ? start_with_ring(out, peer) : start_with_inbox(out);
    if (error)
        free(out);
    else
        *link = &out->link;
    return error;
}

static int listen_on_mailbox(void *address, size_t *bytes) {
    (void)address;
    *bytes = 0;
    weft_poller_add(weft_shm_poll);
    return WEFT_OK;
}

static void stop(void) {
    weft_shm_stop_receiving();
    weft_blocks_drop();
    weft_poller_remove(weft_shm_poll);
}

const weft_transport weft_transport_shm = {.module = {.name = "shm",
                                                      .summary = "Queues in shared memory",
                                                      .needs = WEFT_SAME_HOST,
                                                      .provides = WEFT_RELIABLE},
                                           .listen = listen_on_mailbox,
                                           .open = open_writer,
                                           .stop = stop};
