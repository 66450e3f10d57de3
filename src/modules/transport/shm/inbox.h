// A rank's inbox: a pool of buffers that any sender on the host may take, fill and post.
//
// Posting pushes a buffer on a stack in the receiver's mailbox, which the receiver takes whole. So
// a sender that is stopped halfway holds up nobody else.
#pragma once

#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/host/host.h"

// What is on that stack: a buffer or a new ring. Each begins with this.
typedef struct {
    uint64_t older; // what the stack's top was before
    int32_t sender;
    uint32_t link; // tells the sender's links apart
} weft_arrival;

// The top of the stack is zero, a ring's offset in the host's file, or a buffer's name, which has
// the first of these bits. The second may be added to any: some ring has been revoked or closed.
enum { WEFT_IS_BUFFER = 1, WEFT_RINGS_CHANGED = 2 };

typedef struct {
    weft_arrival arrival;
    weft_frame frame;
    char payload[];
} weft_inbox_buffer;

enum { WEFT_INBOX_ROOM = WEFT_FRAME_ROOM + WEFT_FILTER_GROWTH };

// One process's view of an inbox. It starts with only `owner` set, and maps parts as it needs them.
typedef struct {
    weft_mailbox *owner;
    struct weft_inbox_head *head; // with the smallest buffers
    struct weft_inbox_tail *tail; // the larger ones
} weft_inbox;

// Makes the inbox if nobody has yet.
int weft_inbox_map(weft_inbox *inbox);
void weft_inbox_unmap(weft_inbox *inbox);

// For senders. The first gives zero if no buffer of that size is free; the caller is then woken
// when one may be. `name` may also be a ring's offset.
uint64_t weft_inbox_take(weft_inbox *inbox, size_t bytes);
void weft_inbox_post(weft_mailbox *owner, weft_arrival *arrival, uint64_t name);

weft_inbox_buffer *weft_inbox_at(weft_inbox *inbox, uint64_t name);

// For the owner: frees a buffer, and after some of that, wakes the senders that found none.
void weft_inbox_free(weft_inbox *inbox, uint64_t name);
void weft_inbox_wake_senders(weft_inbox *inbox);

// Gives this rank's inbox back to the host's file. No sender may still have it mapped.
void weft_inbox_destroy(void);

// A sender claims one of the owner's WEFT_EARNED_RINGS, and the owner gives it back.
bool weft_inbox_claim_ring(weft_inbox *inbox);
void weft_inbox_return_ring(weft_inbox *inbox);

// Has a rank look at its rings' flags.
void weft_signal_rings_changed(weft_mailbox *mailbox);
