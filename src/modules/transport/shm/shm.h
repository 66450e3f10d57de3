// The shm transport: links between the ranks of a host, through memory that they share.
//
//   inbox.h        one queue for all of a receiver's senders
//   ring.h         a faster queue, with one writer and one reader
//   ring_writer.h  its writing end
//   blocks.h       buffers that ranks pass to each other
//   bitmap.h       which buffers are taken
//   send.c         the sending end of a link, and the module
//   receive.c      the receiving end, and polling
//
// On a host of few ranks, each link has a large ring from the start. On a fuller one, a link goes
// through the inbox, and earns a small ring by being busy. A receiver allows WEFT_EARNED_RINGS of
// those, and revokes one that has fallen idle when another sender is busier. So neither memory nor
// polling grows with the number of pairs.
//
// A new ring is announced through the inbox, and a link goes back there only after closing its
// ring. That keeps its frames in order.
#pragma once

#include "engine/core/progress.h"

enum { WEFT_EARNED_RINGS = 16 };

weft_poller weft_shm_poll;

// Closes this rank's rings that their readers have revoked.
void weft_shm_return_rings(void);

// Drop the receiving ends of one sender's links, or of all.
void weft_shm_close_sender(int peer);
void weft_shm_stop_receiving(void);
