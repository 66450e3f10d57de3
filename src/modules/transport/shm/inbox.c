#include "modules/transport/shm/inbox.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/host/doorbell.h"
#include "modules/transport/shm/bitmap.h"
#include "modules/transport/shm/shm.h"

// Bytes of a buffer, and words of 64 buffers, in each size.
enum { TINY = WEFT_LINE, SMALL = 2 * WEFT_LINE, MEDIUM = 1024 + WEFT_LINE };
enum { LARGE = WEFT_INBOX_ROOM + WEFT_LINE };
enum { TINY_WORDS = 7, SMALL_WORDS = 7, MEDIUM_WORDS = 2, LARGE_WORDS = 1 };
enum { FIRST_SMALL = 64 * TINY_WORDS, FIRST_MEDIUM = FIRST_SMALL + 64 * SMALL_WORDS };
enum { FIRST_LARGE = FIRST_MEDIUM + 64 * MEDIUM_WORDS, BUFFERS = FIRST_LARGE + 64 * LARGE_WORDS };

// The head is mapped apart, so that the heads of many inboxes share page tables.
enum { HEAD_BYTES = 32 << 10 };

typedef struct weft_inbox_tail {
    char small[FIRST_MEDIUM - FIRST_SMALL][SMALL];
    char medium[FIRST_LARGE - FIRST_MEDIUM][MEDIUM];
    char large[BUFFERS - FIRST_LARGE][LARGE];
} tail;

enum { TAIL_BYTES = sizeof(tail) };

typedef struct weft_inbox_head {
    _Atomic uint64_t taken[BUFFERS / 64];
    _Atomic int rings;
    // Senders that found no buffer, by their mailboxes' numbers, and whether there are any.
    _Alignas(2 * WEFT_LINE) _Atomic bool awaited;
    _Atomic uint64_t waiters[WEFT_MAILBOXES / 64];
    _Alignas(2 * WEFT_LINE) char tiny[FIRST_SMALL][TINY];
} head;

_Static_assert(sizeof(head) <= HEAD_BYTES, "the tiny buffers must fit the head");

// A page may be larger than the head.
static size_t tail_offset(void) {
    return weft_round_up(HEAD_BYTES, (size_t)sysconf(_SC_PAGESIZE));
}

int weft_inbox_map(weft_inbox *inbox) {
    if (inbox->head)
        return WEFT_OK;
    uint64_t offset = atomic_load(&inbox->owner->inbox);
    if (!offset) {
        uint64_t fresh;
        WEFT_TRY(weft_host_reserve(tail_offset() + TAIL_BYTES, &fresh));
        if (atomic_compare_exchange_strong(&inbox->owner->inbox, &offset, fresh))
            offset = fresh;
        else
            weft_host_release(fresh, tail_offset() + TAIL_BYTES);
    }
    return weft_host_map(offset, HEAD_BYTES, (void **)&inbox->head);
}

void weft_inbox_unmap(weft_inbox *inbox) {
    if (inbox->head)
        munmap(inbox->head, HEAD_BYTES);
    if (inbox->tail)
        munmap(inbox->tail, TAIL_BYTES);
    *inbox = (weft_inbox){0};
}

void weft_inbox_destroy(void) {
    uint64_t offset = atomic_exchange(&weft_host.mailbox->inbox, 0);
    if (offset)
        weft_host_release(offset, tail_offset() + TAIL_BYTES);
}

static uint64_t name_of(size_t number) {
    return number << 2 | WEFT_IS_BUFFER;
}

static size_t number_of(uint64_t name) {
    return name >> 2;
}

weft_inbox_buffer *weft_inbox_at(weft_inbox *inbox, uint64_t name) {
    size_t number = number_of(name);
    if (number < FIRST_SMALL)
        return (weft_inbox_buffer *)inbox->head->tiny[number];
    if (!inbox->tail &&
        weft_host_map(inbox->owner->inbox + tail_offset(), TAIL_BYTES, (void **)&inbox->tail))
        weft_panic("%s", weft_error_text());
    if (number < FIRST_MEDIUM)
        return (weft_inbox_buffer *)inbox->tail->small[number - FIRST_SMALL];
    if (number < FIRST_LARGE)
        return (weft_inbox_buffer *)inbox->tail->medium[number - FIRST_MEDIUM];
    return (weft_inbox_buffer *)inbox->tail->large[number - FIRST_LARGE];
}

static uint64_t take_among(head *shared, int first, int words) {
    int number = weft_bitmap_take(shared->taken, first, first + 64 * words);
    return number < 0 ? 0 : name_of((size_t)number);
}

static uint64_t take_for(head *shared, size_t bytes) {
    size_t needed = sizeof(weft_inbox_buffer) + bytes;
    if (needed <= TINY)
        return take_among(shared, 0, TINY_WORDS);
    if (needed <= SMALL)
        return take_among(shared, FIRST_SMALL, SMALL_WORDS);
    if (needed <= MEDIUM)
        return take_among(shared, FIRST_MEDIUM, MEDIUM_WORDS);
    return take_among(shared, FIRST_LARGE, LARGE_WORDS);
}

uint64_t weft_inbox_take(weft_inbox *inbox, size_t bytes) {
    head *shared = inbox->head;
    uint64_t name = take_for(shared, bytes);
    uint32_t own = weft_host.mailbox->number;
    uint64_t bit = (uint64_t)1 << own % 64;
    if (name || atomic_load(&shared->waiters[own / 64]) & bit)
        return name;
    // Either the owner sees these after it frees a buffer, or the second try sees that buffer.
    atomic_fetch_or(&shared->waiters[own / 64], bit);
    atomic_store(&shared->awaited, true);
    return take_for(shared, bytes);
}

void weft_inbox_post(weft_mailbox *owner, weft_arrival *arrival, uint64_t name) {
    uint64_t older = atomic_load_explicit(&owner->arrivals, memory_order_relaxed);
    do
        arrival->older = older;
    while (!atomic_compare_exchange_weak(&owner->arrivals, &older, name));
    weft_doorbell_wake(owner);
}

void weft_inbox_free(weft_inbox *inbox, uint64_t name) {
    weft_bitmap_clear(inbox->head->taken, number_of(name));
}

void weft_inbox_wake_senders(weft_inbox *inbox) {
    head *shared = inbox->head;
    if (!atomic_load(&shared->awaited))
        return;
    atomic_store(&shared->awaited, false);
    for (uint32_t word = 0; word < WEFT_COUNT(shared->waiters); word++) {
        if (!atomic_load(&shared->waiters[word]))
            continue;
        for (uint64_t bits = atomic_exchange(&shared->waiters[word], 0); bits; bits &= bits - 1)
            weft_doorbell_wake(weft_host_mailbox(64 * word + __builtin_ctzll(bits)));
    }
}

bool weft_inbox_claim_ring(weft_inbox *inbox) {
    int rings = atomic_load(&inbox->head->rings);
    return rings < WEFT_EARNED_RINGS &&
           atomic_compare_exchange_strong(&inbox->head->rings, &rings, rings + 1);
}

void weft_inbox_return_ring(weft_inbox *inbox) {
    atomic_fetch_sub(&inbox->head->rings, 1);
}

void weft_signal_rings_changed(weft_mailbox *mailbox) {
    atomic_fetch_or(&mailbox->arrivals, WEFT_RINGS_CHANGED);
    weft_doorbell_wake(mailbox);
}
