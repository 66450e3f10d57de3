// A link between two ranks of a host is a ring in shared memory, with one writer and one reader.
//
// Each frame takes one cell: a cache line with its stamp, its header and a small payload, so that
// a short message crosses between cores in one transfer. A larger payload goes in a block
// (see below), or else in a second ring of bytes behind the cells. The sender makes the ring on
// first use and pushes it on the receiver's mailbox, so memory is committed only for pairs that
// talk, and only as far as they have written.
#include "base/memcheck.h"
#include "engine/channel.h"
#include "engine/copier.h"
#include "engine/progress.h"

enum { IN_CELL = 32, PIECE = 8 << 10, MOST_PREPARED = 4 << 10 };

// A line is several times cheaper to write again once it has left the reader's own cache. So a few
// busy links of each process send their large payloads round a ring that is larger than that,
// unless the host is too full to have cache to spare. Its fresh pages cost a millisecond or two, so
// a link must first have gone round the narrow ring, the more often the smaller its payloads.
enum { WIDE_BYTES = 1 << 20, LEAST_WIDE = 1 << 10, WIDE_LINKS = 4, EARNS_WIDE = 256 << 10 };

#define IN_BLOCK (1u << 31)

// With many rings, a turn looks at those that spoke last and at a moving window of the others.
enum { HOT = 16, WINDOW = 16 };

typedef struct {
    _Atomic uint32_t stamp; // the frame's number, from 1: released last, and acquired first
    uint32_t end;           // of the payload in the byte ring; or IN_BLOCK and a block's number
    weft_frame frame;
    char payload[IN_CELL];
} cell;

// The count of cells is a power of two, and frames count on for ever, wrapping at 2^32.
typedef struct {
    uint64_t older;  // the next ring in the mailbox's stack of arrivals
    uint64_t blocks; // the sender's share
    int32_t sender;
    uint32_t cell_count, byte_count;
    // The receiver's cells and bytes, released when it has read them. The sender acquires them
    // only when it seems to be out of room.
    _Alignas(2 * WEFT_LINE) _Atomic uint32_t cells_read;
    _Atomic uint32_t bytes_read;
    _Alignas(2 * WEFT_LINE) cell cells[];
} ring;

// Blocks of shared memory that two ranks pass back and forth.
//
// Whoever receives a payload in a block keeps the block, and sends its own next payload in it. The
// lines are then already in the writer's cache, so an exchange moves each of them between the cores
// once, where a ring moves it twice. One-way traffic soon leaves its sender with no block, and goes
// through the ring. A pair's blocks outlast its links.
enum { BLOCK_BYTES = 16 << 10, BLOCKS_EACH = 8, REGION_BYTES = BLOCKS_EACH * BLOCK_BYTES };

typedef struct {
    char *bytes;
    uint32_t number; // as the peer knows it: its own are the even ones
    uint32_t warm;   // bytes that this rank has read since the peer last wrote
} held_block;

typedef struct block_pool {
    int count;
    held_block held[2 * BLOCKS_EACH]; // the latest to arrive is the last
    char *regions[2];                 // this rank's and the peer's; NULL until needed
    uint64_t offset;                  // of this rank's
    int peer;
    struct block_pool *next;
} block_pool;

// One end's private view of a ring.
typedef struct {
    ring *shared;
    char *bytes;
    weft_mailbox *other;
    block_pool *blocks;
    uint32_t cell_mask, byte_count;
    uint32_t frames; // written or read
} view;

typedef struct {
    weft_link link;
    view ring;
    uint32_t frame_limit; // how far it may write, as last seen
    uint32_t head, tail;  // in the byte ring: where it writes, and where it last saw the receiver
    uint32_t size;        // of the byte ring, for all but large payloads on a wide link
    uint64_t wrapped;     // the sum of the payloads that began a new lap
    bool wide;
    weft_copier copier;
} writer;

typedef struct {
    weft_inlet inlet;
    view ring;
    uint64_t offset;
    bool retired;
} reader;

static block_pool *pairs;
static reader **readers;
static int reader_count, wide_links;
static bool any_retired;

static block_pool *shared_with(int peer) {
    for (block_pool *pair = pairs; pair; pair = pair->next)
        if (pair->peer == peer)
            return pair;
    block_pool *pair = weft_alloc(sizeof *pair);
    *pair = (block_pool){.peer = peer, .next = pairs};
    return pairs = pair;
}

// The block that the peer has named.
WEFT_INLINE held_block block_named(const block_pool *blocks, uint32_t number, uint32_t bytes) {
    return (held_block){blocks->regions[number % 2] + (size_t)(number / 2) * BLOCK_BYTES,
                        number ^ 1, bytes};
}

// For a link to the peer: gives this rank its share at the first call. Shares shrink as the host
// fills, since every pair may come to have two.
static int offer_blocks(int peer, block_pool **blocks) {
    block_pool *pair = *blocks = shared_with(peer);
    if (pair->regions[0])
        return WEFT_OK;
    WEFT_TRY(weft_host_reserve(REGION_BYTES, &pair->offset));
    WEFT_TRY(weft_host_map(pair->offset, REGION_BYTES, (void **)&pair->regions[0]));
    uint32_t share = BLOCKS_EACH / (weft_host.ranks <= 16 ? 1 : weft_host.ranks <= 64 ? 2 : 8);
    for (uint32_t i = 0; i < share; i++)
        pair->held[pair->count++] = block_named(pair, 2 * i, 0);
    return WEFT_OK;
}

// For a link from the peer, whose share is at `offset`.
static int accept_blocks(int peer, uint64_t offset, block_pool **blocks) {
    block_pool *pair = *blocks = shared_with(peer);
    return pair->regions[1] ? WEFT_OK
                            : weft_host_map(offset, REGION_BYTES, (void **)&pair->regions[1]);
}

static void drop_blocks(void) {
    while (pairs) {
        block_pool *pair = pairs;
        pairs = pair->next;
        for (int i = 0; i < 2; i++)
            if (pair->regions[i])
                munmap(pair->regions[i], REGION_BYTES);
        if (pair->regions[0] && weft_self.boot.movable)
            weft_host_release(pair->offset, REGION_BYTES);
        free(pair);
    }
}

static size_t ring_size(uint32_t cells, uint32_t bytes) {
    return sizeof(ring) + cells * sizeof(cell) + bytes;
}

static view view_of(ring *shared, int peer, block_pool *blocks) {
    return (view){.shared = shared,
                  .bytes = (char *)&shared->cells[shared->cell_count],
                  .other = weft_peers[peer].mailbox,
                  .blocks = blocks,
                  .cell_mask = shared->cell_count - 1,
                  .byte_count = shared->byte_count};
}

static size_t view_size(const view *ring) {
    return ring_size(ring->cell_mask + 1, ring->byte_count);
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
        if (out->wrapped >= EARNS_WIDE && !out->wide && bytes >= LEAST_WIDE &&
            wide_links < WIDE_LINKS) {
            out->wide = true;
            wide_links++;
            madvise(out->ring.shared, view_size(&out->ring), MADV_POPULATE_WRITE); // only a hint
        }
    }
    return out->tail - out->head - WEFT_LINE;
}

WEFT_INLINE void publish(writer *out, const weft_frame *frame, uint32_t end) {
    cell *next = next_cell(&out->ring);
    next->end = end;
    next->frame = *frame;
    atomic_store_explicit(&next->stamp, ++out->ring.frames, memory_order_release);
    weft_host_wake(out->ring.other);
}

// Far cores read large payloads faster from memory than from each other's caches. Only the ring can
// tell whether they are far, so it also gets those for which a trial is due.
WEFT_INLINE bool suits_block(writer *out, uint32_t bytes) {
    if (bytes > BLOCK_BYTES || !out->ring.blocks->count)
        return false;
    return bytes < PIECE || (!out->copier.streams && (out->copier.until_trial -= bytes) > 0);
}

static void send_in_block(writer *out, const weft_frame *frame, const weft_data *data,
                          size_t offset) {
    held_block block = out->ring.blocks->held[--out->ring.blocks->count];
    if (frame->bytes <= 2 * block.warm)
        weft_data_read(data, offset, block.bytes, frame->bytes);
    else
        weft_copier_write(&out->copier, block.bytes, frame->bytes, data, offset, frame->bytes);
    weft_mark_initialised(block.bytes, whole_lines(frame->bytes)); // the peer writes it next
    publish(out, frame, IN_BLOCK | block.number);
}

static bool send_in_ring(writer *out, const weft_frame *frame, const weft_data *data,
                         size_t offset) {
    uint32_t bytes = whole_lines(frame->bytes), room = free_run(out, bytes);
    if (room < bytes) {
        out->tail = atomic_load_explicit(&out->ring.shared->bytes_read, memory_order_acquire);
        room = free_run(out, bytes);
        if (room < bytes)
            return false;
    }
    char *place = out->ring.bytes + out->head;
    // In the first lap the receiver has read nothing there, so a trial would learn nothing.
    weft_copier_write(&out->copier, place, out->wrapped ? room : 0, data, offset, frame->bytes);
    publish(out, frame, out->head += bytes);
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
    if (frame->bytes <= IN_CELL) {
        weft_data_read(data, offset, next_cell(&out->ring)->payload, frame->bytes);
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
    if (frame->bytes > IN_CELL || !has_cell(out))
        return send_longer(link, frame, payload);
    weft_copy(next_cell(&out->ring)->payload, payload, frame->bytes);
    publish(out, frame, 0);
    return true;
}

static void close_writer(weft_link *link) {
    writer *out = (writer *)link;
    wide_links -= out->wide;
    munmap(out->ring.shared, view_size(&out->ring));
    free(out);
}

// Rings shrink as the host fills, since every pair may come to have two.
static int open_writer(int peer, const void *address, size_t address_bytes, weft_link **link) {
    (void)address, (void)address_bytes;
    int ranks = weft_host.ranks;
    uint32_t cells = ranks <= 64 ? 256 : 64;
    uint32_t bytes = (ranks <= 16 ? 256 : ranks <= 64 ? 128 : 32) << 10;
    uint32_t most = ranks <= 16 ? WIDE_BYTES : bytes;
    uint64_t offset;
    ring *shared = NULL;
    block_pool *blocks;
    WEFT_TRY(offer_blocks(peer, &blocks));
    WEFT_TRY(weft_host_reserve(ring_size(cells, most), &offset));
    WEFT_TRY(weft_host_map(offset, ring_size(cells, most), (void **)&shared));
    shared->sender = weft_self.boot.rank;
    shared->cell_count = cells;
    shared->byte_count = most;
    shared->blocks = blocks->offset;

    writer *out = weft_alloc(sizeof *out);
    *out = (writer){.link = {send_frame, send_packed, close_writer,
                             .room = bytes / 4 + WEFT_FILTER_GROWTH, .piece = PIECE},
                    .ring = view_of(shared, peer, blocks),
                    .size = bytes};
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

static void drop_reader(int index, bool discard) {
    reader *in = readers[index];
    munmap(in->ring.shared, view_size(&in->ring));
    if (discard)
        weft_host_release(in->offset, view_size(&in->ring));
    free(in);
    readers[index] = readers[--reader_count];
}

static void drop_retired(void) {
    any_retired = false;
    for (int i = reader_count; i-- > 0;)
        if (readers[i]->retired)
            drop_reader(i, true);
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
        munmap(header, sizeof *header);
        block_pool *blocks;
        if (accept_blocks(shared->sender, shared->blocks, &blocks))
            weft_panic("%s", weft_error_text());
        reader *in = weft_alloc(sizeof *in);
        *in = (reader){.inlet = {.channel = weft_channel_to(shared->sender), .close = retire},
                       .ring = view_of(shared, shared->sender, blocks),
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

static weft_delivery deliver_longer(reader *in, const cell *next) {
    view *ring = &in->ring;
    uint32_t bytes = next->frame.bytes, end = next->end;
    held_block block = {0};
    if (end & IN_BLOCK)
        block = block_named(ring->blocks, end - IN_BLOCK, bytes);
    const char *payload = block.bytes ? block.bytes : ring->bytes + end - whole_lines(bytes);
    weft_delivery result = weft_deliver(&in->inlet, &next->frame, payload);
    if (result == WEFT_HELD)
        return result;
    if (block.bytes)
        ring->blocks->held[ring->blocks->count++] = block;
    else
        atomic_store_explicit(&ring->shared->bytes_read, end, memory_order_release);
    return result;
}

// Takes at most a ring's worth, so that a flood from one peer cannot starve the others.
static WEFT_NOINLINE bool drain(reader *in) {
    view *ring = &in->ring;
    uint32_t first = ring->frames;
    weft_delivery result;
    do {
        const cell *next = next_cell(ring);
        result = next->frame.bytes <= IN_CELL
                     ? weft_deliver(&in->inlet, &next->frame, next->payload)
                     : deliver_longer(in, next);
        if (weft_unlikely(result == WEFT_HELD))
            break;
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
    while (reader_count)
        drop_reader(0, weft_self.boot.movable); // then the host's memory may outlast the transport
    free(readers);
    readers = NULL;
    drop_blocks();
    weft_poller_remove(poll_rings);
}

const weft_transport weft_transport_shm = {.module = {.name = "shm",
                                                      .summary = "Rings in shared memory",
                                                      .needs = WEFT_SAME_HOST,
                                                      .provides = WEFT_RELIABLE},
                                           .listen = listen_on_mailbox,
                                           .open = open_writer,
                                           .stop = stop};
