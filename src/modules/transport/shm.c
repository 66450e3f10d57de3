// A link between two ranks of a host is a ring in shared memory, with one writer and one reader.
//
// Each frame takes one cell: a cache line with its stamp, its header and a small payload, so that
// a short message crosses between cores in one transfer. Larger payloads go in a second ring of
// bytes behind the cells. The sender makes the ring on first use and pushes it on the receiver's
// mailbox, so memory is committed only for pairs that talk, and only as far as they have written.
#include <stdlib.h>

#include "engine/channel.h"
#include "engine/copier.h"
#include "engine/progress.h"

enum { IN_CELL = 32, PIECE = 8 << 10, MOST_PREPARED = 4 << 10 };

// With many rings, a turn looks at those that spoke last and at a moving window of the others.
enum { HOT = 16, WINDOW = 16 };

typedef struct {
    _Atomic uint32_t stamp; // the frame's number, from 1: released last, and acquired first
    uint32_t end;           // the position in the byte ring after this frame's payload
    weft_frame frame;
    char payload[IN_CELL];
} cell;

// Sizes are powers of two, and positions count on for ever, wrapping at 2^32.
typedef struct {
    uint64_t older; // the next ring in the mailbox's stack of arrivals
    int32_t sender;
    uint32_t cell_count, byte_count;
    // The receiver's cells and bytes, released when it has read them. The sender acquires them
    // only when it seems to be out of room.
    _Alignas(2 * WEFT_LINE) _Atomic uint32_t cells_read;
    _Atomic uint32_t bytes_read;
    _Alignas(2 * WEFT_LINE) cell cells[];
} ring;

// One end's private view of a ring.
typedef struct {
    ring *shared;
    char *bytes;
    weft_mailbox *other;
    uint32_t cell_mask, byte_mask;
    uint32_t frames; // written or read
} view;

typedef struct {
    weft_link link;
    view ring;
    uint32_t position;
    uint32_t frame_limit, position_limit; // how far it may write, as last seen
    weft_copier copier;
} writer;

typedef struct {
    weft_inlet inlet;
    view ring;
    uint64_t offset;
    bool retired;
} reader;

static reader **readers;
static int reader_count;
static bool any_retired;

static size_t ring_size(uint32_t cells, uint32_t bytes) {
    return sizeof(ring) + cells * sizeof(cell) + bytes;
}

static view view_of(ring *shared, int peer) {
    return (view){.shared = shared,
                  .bytes = (char *)&shared->cells[shared->cell_count],
                  .other = weft_peers[peer].mailbox,
                  .cell_mask = shared->cell_count - 1,
                  .byte_mask = shared->byte_count - 1};
}

static size_t view_size(const view *ring) {
    return ring_size(ring->cell_mask + 1, ring->byte_mask + 1);
}

WEFT_INLINE cell *next_cell(const view *ring) {
    return &ring->shared->cells[ring->frames & ring->cell_mask];
}

WEFT_INLINE uint32_t whole_lines(uint32_t bytes) {
    return (bytes + WEFT_LINE - 1) & -(uint32_t)WEFT_LINE;
}

WEFT_INLINE bool has_cell(writer *out) {
    if (weft_unlikely(out->ring.frames == out->frame_limit))
        out->frame_limit =
            atomic_load_explicit(&out->ring.shared->cells_read, memory_order_acquire) +
            out->ring.cell_mask + 1;
    return out->ring.frames != out->frame_limit;
}

// Room for a payload in one run, or NULL.
static char *take_bytes(writer *out, uint32_t bytes) {
    uint32_t size = out->ring.byte_mask + 1, start = out->position;
    uint32_t before_wrap = size - (start & out->ring.byte_mask);
    if (bytes > before_wrap)
        start += before_wrap;
    uint32_t end = start + whole_lines(bytes);
    if ((int32_t)(out->position_limit - end) < 0) {
        out->position_limit =
            atomic_load_explicit(&out->ring.shared->bytes_read, memory_order_acquire) + size;
        if ((int32_t)(out->position_limit - end) < 0)
            return NULL;
    }
    out->position = end;
    return out->ring.bytes + (start & out->ring.byte_mask);
}

WEFT_INLINE void publish(writer *out, cell *next, const weft_frame *frame) {
    next->end = out->position;
    next->frame = *frame;
    atomic_store_explicit(&next->stamp, ++out->ring.frames, memory_order_release);
    weft_host_wake(out->ring.other);
}

// Takes the next payload's lines from the receiver's cache now, while the last one is on its way,
// guessing that it will be of the same size.
static void prepare_bytes(const writer *out, uint32_t bytes) {
    if (bytes > MOST_PREPARED || (bytes >= WEFT_LEAST_STREAMED && out->copier.streams))
        return;
    for (uint32_t offset = 0; offset < bytes; offset += WEFT_LINE)
        weft_prefetch_to_write(out->ring.bytes + ((out->position + offset) & out->ring.byte_mask));
}

// How much is free from a place just taken. In the first lap the receiver has read none of it, so
// a trial would learn nothing.
WEFT_INLINE size_t room_for_trial(const writer *out, const char *place, uint32_t bytes) {
    uint32_t size = out->ring.byte_mask + 1;
    uint32_t unread = whole_lines(bytes) + (out->position_limit - out->position);
    return out->position <= size ? 0 : WEFT_MIN(unread, size - (uint32_t)(place - out->ring.bytes));
}

static bool send_packed(weft_link *link, const weft_frame *frame, const weft_data *data,
                        size_t offset) {
    writer *out = (writer *)link;
    if (!has_cell(out))
        return false;
    cell *next = next_cell(&out->ring);
    char *place = frame->bytes <= IN_CELL ? next->payload : take_bytes(out, frame->bytes);
    if (!place)
        return false;
    size_t room = frame->bytes < WEFT_LEAST_STREAMED ? 0 : room_for_trial(out, place, frame->bytes);
    weft_copier_write(&out->copier, place, room, data, offset, frame->bytes);
    publish(out, next, frame);
    if (frame->bytes > IN_CELL)
        prepare_bytes(out, frame->bytes);
    return true;
}

static WEFT_NOINLINE bool send_longer(weft_link *link, const weft_frame *frame,
                                      const void *payload) {
    weft_data data = weft_data_bytes(payload, frame->bytes);
    return send_packed(link, frame, &data, 0);
}

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    writer *out = (writer *)link;
    if (frame->bytes > IN_CELL || !has_cell(out))
        return send_longer(link, frame, payload);
    cell *next = next_cell(&out->ring);
    weft_copy(next->payload, payload, frame->bytes);
    publish(out, next, frame);
    return true;
}

static void close_writer(weft_link *link) {
    writer *out = (writer *)link;
    weft_host_unmap(out->ring.shared, view_size(&out->ring));
    free(out);
}

// Rings shrink as the host fills, since every pair may come to have two.
static int open_writer(int peer, const void *address, size_t address_bytes, weft_link **link) {
    (void)address, (void)address_bytes;
    int ranks = weft_host.ranks;
    uint32_t cells = ranks <= 64 ? 256 : 64;
    uint32_t bytes = (ranks <= 16 ? 256 : ranks <= 64 ? 128 : 32) << 10;
    uint64_t offset;
    void *memory = NULL;
    WEFT_TRY(weft_host_reserve(ring_size(cells, bytes), &offset));
    WEFT_TRY(weft_host_map(offset, ring_size(cells, bytes), &memory));
    ring *shared = memory;
    shared->sender = weft_self.boot.rank;
    shared->cell_count = cells;
    shared->byte_count = bytes;

    writer *out = weft_alloc(sizeof *out);
    *out = (writer){.link = {send_frame, send_packed, close_writer,
                             .room = bytes / 4 + WEFT_FILTER_GROWTH, .piece = PIECE},
                    .ring = view_of(shared, peer)};
    *link = &out->link;
    // Pairs with the exchange in adopt_arrivals.
    _Atomic uint64_t *arrivals = &out->ring.other->arrivals;
    uint64_t older = atomic_load(arrivals);
    do
        shared->older = older;
    while (!atomic_compare_exchange_weak(arrivals, &older, offset));
    return WEFT_OK;
}

// The sender closed its end before it sent the frame that retires this one.
static void retire(weft_inlet *inlet) {
    ((reader *)inlet)->retired = any_retired = true;
}

static void drop_retired(void) {
    any_retired = false;
    for (int i = reader_count; i-- > 0;) {
        reader *in = readers[i];
        if (!in->retired)
            continue;
        weft_host_unmap(in->ring.shared, view_size(&in->ring));
        weft_host_discard(in->offset, view_size(&in->ring));
        free(in);
        readers[i] = readers[--reader_count];
    }
}

static ring *map_ring(uint64_t offset, size_t bytes) {
    void *memory = NULL;
    if (weft_host_map(offset, bytes, &memory))
        weft_panic("%s", weft_error_text());
    return memory;
}

static void adopt_arrivals(void) {
    for (uint64_t offset = atomic_exchange(&weft_host.mailbox->arrivals, 0); offset;) {
        ring *header = map_ring(offset, sizeof *header);
        ring *shared = map_ring(offset, ring_size(header->cell_count, header->byte_count));
        weft_host_unmap(header, sizeof *header);
        reader *in = weft_alloc(sizeof *in);
        *in = (reader){.inlet = {.channel = weft_channel_to(shared->sender), .close = retire},
                       .ring = view_of(shared, shared->sender),
                       .offset = offset};
        readers = weft_resize(readers, reader_count + 1, sizeof *readers);
        readers[reader_count++] = in;
        offset = shared->older;
    }
}

WEFT_INLINE bool has_frame(const reader *in) {
    return atomic_load_explicit(&next_cell(&in->ring)->stamp, memory_order_acquire) ==
           in->ring.frames + 1;
}

// Takes at most a ring's worth, so that a flood from one peer cannot starve the others.
static WEFT_NOINLINE bool drain(reader *in) {
    view *ring = &in->ring;
    uint32_t first = ring->frames;
    weft_delivery result;
    do {
        const cell *next = next_cell(ring);
        uint32_t bytes = next->frame.bytes, end = next->end;
        const char *payload = bytes <= IN_CELL
                                  ? next->payload
                                  : ring->bytes + ((end - whole_lines(bytes)) & ring->byte_mask);
        result = weft_deliver(&in->inlet, &next->frame, payload);
        if (weft_unlikely(result == WEFT_HELD))
            break;
        atomic_store_explicit(&ring->shared->bytes_read, end, memory_order_release);
        atomic_store_explicit(&ring->shared->cells_read, ++ring->frames, memory_order_release);
    } while (result == WEFT_TAKEN && has_frame(in) && ring->frames - first <= ring->cell_mask);
    if (ring->frames == first)
        return false;
    weft_host_wake(ring->other);
    return true;
}

// Before a yield or a sleep, every ring must have been seen.
static bool poll_cold(void) {
    static unsigned cursor, victim;
    unsigned cold = (unsigned)(reader_count - HOT);
    bool all =
        weft_host.crowded || atomic_load_explicit(&weft_host.mailbox->asleep, memory_order_relaxed);
    bool busy = false;
    for (unsigned left = all ? cold : WEFT_MIN(cold, (unsigned)WINDOW); left; left--) {
        cursor = cursor + 1 < cold ? cursor + 1 : 0;
        reader *in = readers[HOT + cursor];
        if (!has_frame(in) || !drain(in))
            continue;
        busy = true;
        readers[HOT + cursor] = readers[++victim % HOT];
        readers[victim % HOT] = in;
    }
    return busy;
}

static bool poll_rings(void) {
    if (weft_unlikely(atomic_load_explicit(&weft_host.mailbox->arrivals, memory_order_relaxed)))
        adopt_arrivals();
    if (weft_unlikely(any_retired))
        drop_retired();
    bool busy = weft_unlikely(reader_count > HOT) && poll_cold();
    for (int i = WEFT_MIN(reader_count, HOT); i-- > 0;)
        if (has_frame(readers[i]))
            busy |= drain(readers[i]);
    return busy;
}

static int listen_on_mailbox(void *address, size_t *bytes) {
    (void)address;
    *bytes = 0;
    weft_poller_add(poll_rings);
    return WEFT_OK;
}

static void stop(void) {
    while (reader_count) {
        reader *in = readers[--reader_count];
        weft_host_unmap(in->ring.shared, view_size(&in->ring));
        free(in);
    }
    free(readers);
    readers = NULL;
}

const weft_transport weft_transport_shm = {
    .module = {"shm", "Rings in shared memory", WEFT_SAME_HOST, WEFT_RELIABLE},
    .listen = listen_on_mailbox,
    .open = open_writer,
    .stop = stop};
