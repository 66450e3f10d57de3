// The receiving ends of shm links.
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/core/identity.h"
#include "engine/host/doorbell.h"
#include "engine/host/host.h"
#include "engine/peer/peer.h"
#include "modules/transport/shm/blocks.h"
#include "modules/transport/shm/inbox.h"
#include "modules/transport/shm/ring.h"
#include "modules/transport/shm/shm.h"

// Rings are reviewed after so many frames through the inbox for each rank of the host. One is
// revoked if some sender without a ring has sent several times as much.
enum { REVIEW_FRAMES_A_RANK = 32, BUSIER_FACTOR = 4 };

// A rank may have one for every other, so it is kept small.
typedef struct reader {
    weft_inlet inlet;
    struct ring_reader *ringed; // NULL unless it has a ring now
    struct reader *next;        // from the same sender
    uint32_t link;
    bool retired;
    uint32_t review;        // the one for which its frames were last counted,
    uint32_t frames_before; // and how many it had taken by the start of that
} reader;

typedef struct ring_reader {
    weft_ring_view ring;
    reader *owner;
    uint64_t offset;
} ring_reader;

// What has been taken from the mailbox's stack.
typedef struct {
    uint64_t name;
    weft_arrival *arrival;
} item;

static weft_inbox inbox;
static WEFT_ARRAY(item) pending;        // the oldest is the last
static WEFT_ARRAY(reader *) by_mailbox; // each sender's readers, by its mailbox's number
static WEFT_ARRAY(ring_reader *) ring_readers;
static bool any_retired, rings_changed;
static bool needs_tending; // one of those two is set, or something is pending

static uint32_t review = 1;
static uint64_t frames_since_review, busiest_in_inbox;

// The sender closed its end before it sent the frame that retires this one.
static void retire(weft_inlet *inlet) {
    ((reader *)inlet)->retired = true;
    any_retired = needs_tending = true;
}

static reader *reader_for(const weft_arrival *arrival) {
    uint32_t number = weft_peers[arrival->sender].mailbox->number;
    while (by_mailbox.count <= number)
        WEFT_PUSH(by_mailbox, NULL);
    reader **first = &by_mailbox.items[number];
    for (reader *in = *first; in; in = in->next)
        if (in->link == arrival->link)
            return in;
    reader *in = weft_alloc(sizeof *in);
    *in = (reader){.inlet = {.channel = weft_channel_to(arrival->sender), .close = retire},
                   .link = arrival->link,
                   .next = *first};
    *first = in;
    return in;
}

static void map_inbox(void) {
    inbox.owner = weft_host.mailbox;
    if (weft_inbox_map(&inbox))
        weft_panic("%s", weft_error_text());
}

// Rings.

static weft_ring *map_ring(uint64_t offset, size_t bytes) {
    void *memory = NULL;
    if (weft_host_map(offset, bytes, &memory))
        weft_panic("%s", weft_error_text());
    return memory;
}

static weft_ring *map_whole_ring(uint64_t offset) {
    weft_ring *header = map_ring(offset, sizeof *header);
    weft_ring *whole = map_ring(offset, weft_ring_size(header->cell_count, header->byte_count));
    munmap(header, sizeof *header);
    return whole;
}

static void adopt_ring(reader *in, weft_ring *shared, uint64_t offset) {
    int sender = shared->arrival.sender;
    if (!shared->earned && weft_blocks_start())
        weft_panic("%s", weft_error_text());
    in->ringed = weft_alloc(sizeof *in->ringed);
    *in->ringed = (ring_reader){weft_ring_view_of(shared, weft_peers[sender].mailbox), in, offset};
    WEFT_PUSH(ring_readers, in->ringed);
}

static void drop_ring(ring_reader *in, bool release) {
    bool earned = in->ring.shared->earned;
    size_t bytes = weft_ring_view_size(&in->ring);
    munmap(in->ring.shared, bytes);
    in->owner->ringed = NULL;
    if (release)
        weft_host_release(in->offset, bytes);
    if (earned)
        weft_inbox_return_ring(&inbox);
    size_t index = 0;
    while (ring_readers.items[index] != in)
        index++;
    ring_readers.items[index] = ring_readers.items[--ring_readers.count];
    free(in);
}

WEFT_INLINE bool has_frame(const ring_reader *in) {
    return atomic_load_explicit(&weft_next_cell(&in->ring)->stamp, memory_order_acquire) ==
           in->ring.frames + 1;
}

static weft_delivery deliver_longer(ring_reader *in, const weft_cell *next) {
    weft_ring_view *ring = &in->ring;
    uint32_t bytes = next->frame.bytes, end = next->end;
    bool in_block = end & WEFT_IN_BLOCK;
    const char *payload =
        in_block ? weft_block_at(end - WEFT_IN_BLOCK) : ring->bytes + end - weft_whole_lines(bytes);
    weft_delivery result = weft_deliver(&in->owner->inlet, &next->frame, payload);
    if (result == WEFT_HELD)
        return result;
    if (in_block)
        weft_blocks_keep(end - WEFT_IN_BLOCK, bytes);
    else
        atomic_store_explicit(&ring->shared->bytes_read, end, memory_order_release);
    return result;
}

// Takes at most a ring's worth, so that a flood from one peer cannot starve the others.
static WEFT_NOINLINE bool drain(ring_reader *in) {
    weft_ring_view *ring = &in->ring;
    uint32_t first = ring->frames;
    weft_delivery result;
    do {
        const weft_cell *next = weft_next_cell(ring);
        result = next->frame.bytes <= WEFT_IN_CELL
                     ? weft_deliver(&in->owner->inlet, &next->frame, next->payload)
                     : deliver_longer(in, next);
        if (weft_unlikely(result == WEFT_HELD))
            break;
        atomic_store_explicit(&ring->shared->cells_read, ++ring->frames, memory_order_release);
    } while (result == WEFT_TAKEN && has_frame(in) && ring->frames - first <= ring->cell_mask);
    if (ring->frames == first)
        return false;
    weft_doorbell_wake(ring->other);
    return true;
}

// Drops a ring that its writer has closed, unless a frame in it cannot be taken yet.
static bool finish_ring(ring_reader *in) {
    while (has_frame(in))
        if (!drain(in))
            return false;
    drop_ring(in, true);
    return true;
}

static bool finish_closed_rings(void) {
    bool all = true;
    for (size_t i = ring_readers.count; i-- > 0;)
        if (atomic_load(&ring_readers.items[i]->ring.shared->closed))
            all &= finish_ring(ring_readers.items[i]);
    return all;
}

// Who deserves a ring.

static uint64_t frames_in_review(reader *in) {
    if (in->review != review) {
        in->review = review;
        in->frames_before = (uint32_t)in->inlet.frames;
    }
    return (uint32_t)in->inlet.frames - in->frames_before;
}

static void review_rings(void) {
    ring_reader *idlest = NULL;
    int earned = 0;
    for (size_t i = 0; i < ring_readers.count; i++) {
        ring_reader *in = ring_readers.items[i];
        earned += in->ring.shared->earned;
        bool revocable = in->ring.shared->earned && !atomic_load(&in->ring.shared->revoked);
        if (revocable && (!idlest || frames_in_review(in->owner) < frames_in_review(idlest->owner)))
            idlest = in;
    }
    if (earned == WEFT_EARNED_RINGS && idlest &&
        BUSIER_FACTOR * frames_in_review(idlest->owner) < busiest_in_inbox) {
        atomic_store(&idlest->ring.shared->revoked, true);
        weft_signal_rings_changed(idlest->ring.other);
    }
    review++;
    frames_since_review = busiest_in_inbox = 0;
    for (size_t i = 0; i < ring_readers.count; i++)
        frames_in_review(ring_readers.items[i]->owner);
}

static void count_inbox_frame(reader *in) {
    uint64_t frames = frames_in_review(in) + 1;
    busiest_in_inbox = WEFT_MAX(busiest_in_inbox, frames);
    if (++frames_since_review >= (uint64_t)REVIEW_FRAMES_A_RANK * weft_host.ranks)
        review_rings();
}

// The inbox.

static void collect_arrivals(void) {
    for (uint64_t top = atomic_exchange(&weft_host.mailbox->arrivals, 0); top;) {
        rings_changed |= (top & WEFT_RINGS_CHANGED) != 0;
        uint64_t name = top & ~(uint64_t)WEFT_RINGS_CHANGED;
        if (!name)
            return;
        weft_arrival *arrival;
        if (name & WEFT_IS_BUFFER) {
            map_inbox();
            arrival = &weft_inbox_at(&inbox, name)->arrival;
        } else {
            arrival = &map_whole_ring(name)->arrival;
        }
        WEFT_PUSH(pending, (item){name, arrival});
        top = arrival->older;
    }
}

// Anything that comes from a link with a ring shows that the ring has been closed.
static weft_delivery take_item(item next) {
    if (weft_peer_state_of(next.arrival->sender) == WEFT_PARKED)
        return WEFT_HELD; // it has come to this host, and this rank is about to hear so
    reader *in = reader_for(next.arrival);
    if (in->ringed && !finish_ring(in->ringed))
        return WEFT_HELD;
    if (!(next.name & WEFT_IS_BUFFER)) {
        adopt_ring(in, (weft_ring *)next.arrival, next.name);
        rings_changed = true; // it may have been closed already
        return WEFT_TAKEN;
    }
    const weft_inbox_buffer *buffer = (const weft_inbox_buffer *)next.arrival;
    weft_delivery result = weft_deliver(&in->inlet, &buffer->frame, buffer->payload);
    if (result != WEFT_HELD) {
        weft_inbox_free(&inbox, next.name);
        count_inbox_frame(in);
    }
    return result;
}

// A frame never waits for one behind it here: those of an older link have all been sent before it.
static bool take_pending(void) {
    size_t before = pending.count;
    for (weft_delivery result = WEFT_TAKEN; pending.count && result == WEFT_TAKEN;) {
        result = take_item(pending.items[pending.count - 1]);
        pending.count -= result != WEFT_HELD;
    }
    if (inbox.head)
        weft_inbox_wake_senders(&inbox);
    return pending.count != before;
}

// `release` is false if the host's file is about to go.
static void drop_readers(bool all, bool release) {
    for (size_t number = 0; number < by_mailbox.count; number++) {
        for (reader **place = &by_mailbox.items[number]; *place;) {
            reader *in = *place;
            if (!all && !in->retired) {
                place = &in->next;
                continue;
            }
            if (in->ringed)
                drop_ring(in->ringed, release);
            *place = in->next;
            free(in);
        }
    }
}

static WEFT_NOINLINE bool tend(void) {
    if (!pending.count)
        collect_arrivals();
    bool busy = take_pending();
    if (rings_changed) {
        size_t before = ring_readers.count;
        weft_shm_return_rings();
        rings_changed = !finish_closed_rings();
        busy |= ring_readers.count != before;
    }
    if (any_retired) {
        any_retired = false;
        drop_readers(false, true);
    }
    needs_tending = pending.count || rings_changed;
    return busy;
}

bool weft_shm_poll(void) {
    bool busy = false;
    uint64_t arrivals = atomic_load_explicit(&weft_host.mailbox->arrivals, memory_order_relaxed);
    if (weft_unlikely(arrivals || needs_tending))
        busy = tend();
    for (size_t i = ring_readers.count; i-- > 0;)
        if (has_frame(ring_readers.items[i]))
            busy |= drain(ring_readers.items[i]);
    return busy;
}

static void drop_item(item unread, bool release) {
    if (unread.name & WEFT_IS_BUFFER) {
        weft_inbox_free(&inbox, unread.name);
        return;
    }
    weft_ring *ring = (weft_ring *)unread.arrival;
    size_t bytes = weft_ring_size(ring->cell_count, ring->byte_count);
    if (ring->earned) {
        map_inbox();
        weft_inbox_return_ring(&inbox);
    }
    munmap(ring, bytes);
    if (release)
        weft_host_release(unread.name, bytes);
}

// A sender may have announced a ring after its last frame.
static void drop_items_from(int sender) {
    typeof(pending) older = pending;
    pending = (typeof(pending)){0};
    collect_arrivals();
    for (size_t i = 0; i < older.count; i++)
        WEFT_PUSH(pending, older.items[i]);
    free(older.items);
    size_t kept = 0;
    for (size_t i = 0; i < pending.count; i++) {
        if (pending.items[i].arrival->sender == sender)
            drop_item(pending.items[i], true);
        else
            pending.items[kept++] = pending.items[i];
    }
    pending.count = kept;
    needs_tending = true;
}

void weft_shm_close_sender(int peer) {
    const weft_mailbox *mailbox = weft_peers[peer].mailbox;
    if (!mailbox)
        return;
    drop_items_from(peer);
    if (mailbox->number >= by_mailbox.count)
        return;
    for (reader *in = by_mailbox.items[mailbox->number]; in; in = in->next)
        in->retired = true;
    drop_readers(false, true);
}

// When a rank is parked, the host's file outlasts the transport.
void weft_shm_stop_receiving(void) {
    bool release = weft_parked;
    collect_arrivals();
    for (size_t i = 0; i < pending.count; i++)
        drop_item(pending.items[i], release);
    drop_readers(true, release);
    weft_inbox_unmap(&inbox);
    if (release)
        weft_inbox_destroy();
    WEFT_CLEAR(pending);
    WEFT_CLEAR(by_mailbox);
    WEFT_CLEAR(ring_readers);
    any_retired = rings_changed = needs_tending = false;
}
