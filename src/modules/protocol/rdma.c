// The envelope goes first, with a key to the sender's buffer, and the receiver's network adapter
// reads the payload from there. Whatever cannot be registered goes through the channel instead.
#include "engine/channel/filter.h"
#include "engine/channel/stack.h"
#include "engine/core/request.h"
#include "engine/p2p/transfer.h"
#include "modules/transport/ofi/ofi.h"

extern const weft_protocol weft_protocol_rdma;

static bool send_rts(weft_channel *channel, weft_request *send) {
    // A batch can pace only what goes through the channel.
    if (channel->gate || channel->stack.transport != &weft_transport_ofi || send->data.type ||
        !send->data.bytes || weft_channel_filters(channel, send->data.bytes))
        return false;
    send->region = weft_ofi->expose(send->data.base, send->data.bytes, false);
    if (!send->region)
        return false;
    weft_rts rts = {.address = send->region->address, .key = send->region->key};
    weft_transfer_send_rts(channel, send, &weft_protocol_rdma, rts);
    return true;
}

static void fetched(weft_request *receive) {
    weft_transfer_send_fin(receive);
    weft_transfer_arrived(receive, receive->bytes);
}

// The RTS came over ofi, so this process has listened on it.
static bool fetch(weft_request *receive) {
    return !receive->data.type && weft_ofi->copy(&(weft_ofi_copy){.peer = receive->channel->peer,
                                                                  .local = receive->data.base,
                                                                  .bytes = receive->bytes,
                                                                  .address = receive->address,
                                                                  .key = receive->key,
                                                                  .request = receive,
                                                                  .done = fetched});
}

const weft_protocol weft_protocol_rdma = {
    .module = {.name = "rdma",
               .summary = "Has the receiver read the sender's memory across the network, over ofi",
               .needs = WEFT_STATIONARY},
    .send = send_rts,
    .fetch = fetch};
