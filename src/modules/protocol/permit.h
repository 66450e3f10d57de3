// Permits, for the single-copy protocol.
//
// While the channel beats a direct copy and receives are posted in time, a rendezvous only adds a
// round trip. So the receiver lets the sender send some messages unasked. Each permit is for twice
// as many as the last, unless a message has come before its receive and so cost another copy.
#pragma once

#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/core/data.h"
#include "engine/core/request.h"

// The `detail` of a SHARE frame (single_copy.c). Permits are for buffers that the receiver can map,
// or for others.
enum { WEFT_SHARE_OFFER, WEFT_SHARE_ORDER, WEFT_SHARE_PERMIT, WEFT_SHARE_PERMIT_MAPPED };

// At the receiver of a transfer that goes by the channel. The permit is for at most so many
// messages, of sizes up to the next power of two.
void weft_permit_give(const weft_request *receive, int64_t most);

// The messages like this receive's that came unasked before its RTS.
int64_t weft_permit_spent_before(const weft_request *receive);

// At the sender.
void weft_permit_take(const weft_channel *channel, const weft_frame *frame);
bool weft_permit_covers(const weft_channel *channel, const weft_data *data);
void weft_permit_spend(const weft_channel *channel);

// How many messages have gone unasked since the last call, for the `key` of an RTS.
uint32_t weft_permit_collect_spent(const weft_channel *channel);
