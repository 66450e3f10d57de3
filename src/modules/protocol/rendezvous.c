// The envelope goes first, and the receiver asks for the payload through the channel once it has a
// place for it. The pieces overlap the sender's copying with the receiver's.
#include "engine/channel/stack.h"
#include "engine/core/request.h"
#include "engine/p2p/transfer.h"

extern const weft_protocol weft_protocol_rendezvous;

static bool send_rts(weft_channel *channel, weft_request *send) {
    weft_transfer_send_rts(channel, send, &weft_protocol_rendezvous, (weft_rts){0});
    return true;
}

const weft_protocol weft_protocol_rendezvous = {
    .module = {.name = "rendezvous",
               .summary = "Sends the payload in pieces, once its receive is posted"},
    .send = send_rts};
