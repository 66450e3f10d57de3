// What `retransmit` stands on. A transport that provides WEFT_PACKETS has a `post` (net.h), opens
// the links of its contacts, and makes these calls. All but the last need weft_net_mutex.
#pragma once

#include "engine/channel/frame.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/reassembly.h"

// False if the packet is damaged. It is then not acknowledged.
bool weft_retransmit_take(weft_contact *carrier, const weft_frame *frame, const void *payload);

// The way to the peer has just opened, and anything posted before may have been lost.
void weft_retransmit_resume(weft_contact *carrier);

// Whether the peer has acknowledged all that was sent.
bool weft_retransmit_is_drained(const weft_contact *carrier);

void weft_retransmit_release(weft_contact *carrier);

// Before each look, so that the acknowledgement of what that reads has a turn in which to ride on
// an answer.
void weft_retransmit_serve(void);
