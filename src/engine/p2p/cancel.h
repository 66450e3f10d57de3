// Withdrawing a message that has been sent, however it was sent. In a CANCEL frame word[0] is the
// index of the request that asks, and word[1] the message's number.
#pragma once

#include "engine/channel/frame.h"
#include "engine/core/request.h"

// The request has one more step, until the receiver says whether the message was still unmatched.
void weft_send_cancel(weft_request *request);
weft_frame_handler weft_cancel_arrived;

// Its peer has closed: what was sent on the channel can be cancelled no more.
void weft_cancel_forget_channel(const weft_channel *channel);
