// Transfers: how the payload of a message that an RTS announced moves once a receive has matched
// it.
//
// A transfer is two request indices and a count of bytes, and belongs to no stack, so it goes on
// through a switch point. Its method is chosen by the receiver, after matching. The send finishes
// when it hears FIN, or has streamed what a last CTS asked for.
#pragma once

#include "engine/channel/stack.h"
#include "engine/core/request.h"
#include "engine/core/selector.h"
#include "engine/p2p/message.h"

// The payload of an RTS frame, whose `detail` is the protocol's position in its slot.
typedef struct {
    uint64_t bytes, sender, address, key;
} weft_rts;

// Memory that a transport has opened to reads from other hosts. If a send has one when it is
// announced, it is closed when the receiver is done.
typedef struct weft_region {
    uint64_t address, key;
    void (*close)(struct weft_region *region);
} weft_region;

// Sends the envelope alone. The protocol gives the `address` and `key` of `rts`, which its fetch
// finds in the receive.
void weft_transfer_send_rts(weft_channel *channel, weft_request *send,
                            const weft_protocol *protocol, weft_rts rts);

// Marks a send as unmatched until its receiver's FIN or CTS, which ends its first step.
void weft_transfer_await_answer(weft_request *send);

// Starts the transfer for a matched receive, whose `bytes` is set.
void weft_transfer_begin(weft_request *receive, weft_channel *channel,
                         const weft_protocol *protocol, const weft_rts *rts);

// For a protocol's fetch. Unless the sender is told otherwise, it ends with one of these two: the
// first says that the receiver will not touch the sender's memory again; the second, that too, and
// asks for a range through the channel.
void weft_transfer_send_fin(weft_request *receive);
void weft_transfer_send_cts(weft_request *receive, size_t offset, size_t end);

// Counts bytes that have reached the receive's buffer. The last of them may finish it.
void weft_transfer_arrived(weft_request *receive, size_t bytes);

// At the sender: streams a range to the receive whose index is `receiver`.
void weft_transfer_push(weft_request *send, uint64_t receiver, size_t offset, size_t end);

// At the sender, once the receiver will ask for nothing more: ends the step that awaited an answer.
void weft_transfer_finish_send(weft_request *send);

// The request that a peer has named; ends the job if there is none.
weft_request *weft_transfer_request(uint64_t index);

void weft_transfers_start(void);
