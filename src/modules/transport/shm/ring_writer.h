// The writing end of a ring, which is a link by itself.
#pragma once

#include "engine/channel/stack.h"
#include "engine/host/host.h"
#include "modules/transport/shm/ring.h"

// Between distant cores each piece has a cost of its own, as great as that of copying some 4 KiB.
enum { WEFT_SHM_PIECE = 16 << 10, WEFT_SHM_PACKED_PIECE = 4 << 10 };

enum { WEFT_LARGE_RING_BYTES = 1 << 20 };

// Each makes a ring, and announces it to `reader` as belonging to this rank's link `number`.
int weft_large_ring_open(weft_mailbox *reader, uint32_t number, weft_link **link);
int weft_earned_ring_open(weft_mailbox *reader, uint32_t number, weft_link **link);

// If the reader has revoked the ring, closes the link, tells the reader, and returns true.
bool weft_ring_return_if_revoked(weft_link *link);
