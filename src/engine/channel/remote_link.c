#include "engine/channel/remote_link.h"

#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"

// The last call of a communicator may have finished at a guest that then died, and not yet here.
static const uint64_t grace_nanoseconds = 500000000;

static weft_ints suspects; // lost without a farewell, and not yet judged

static const weft_transport *carrier(void) {
    for (int i = 0; i < weft_transport_slot.count; i++) {
        const weft_transport *transport = (const weft_transport *)weft_transport_slot.modules[i];
        if (transport->invite)
            return transport;
    }
    weft_panic("no transport can reach another job");
}

static weft_delivery on_farewell(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)frame, (void)payload;
    if (weft_in_remote_job(inlet->channel->peer))
        weft_remote_process_at(inlet->channel->peer)->departed = true;
    return WEFT_TAKEN;
}

int weft_process_address_make(weft_process_address *card) {
    weft_frame_handlers[WEFT_FRAME_FAREWELL] = on_farewell;
    *card = (weft_process_address){.name = weft_peer_name(weft_self.boot.rank),
                                   .settings = weft_self.settings};
    weft_peer_remote_job_key(weft_self.boot.rank, card->key);
    size_t bytes;
    WEFT_TRY(carrier()->invite(card->address, &bytes));
    card->address_bytes = bytes;
    return WEFT_OK;
}

void weft_remote_process_route(int peer, weft_stack *stack, void *address, size_t *bytes) {
    const weft_process_address *card = &weft_remote_process_at(peer)->card;
    stack->transport = carrier();
    stack->reliability =
        (const weft_reliability *)weft_module_named(&weft_reliability_slot, "none");
    memcpy(address, card->address, *bytes = card->address_bytes);
}

static bool is_needed(int peer) {
    weft_list_each_of (weft_comm, comm, &weft_comms, member)
        if (weft_group_find(comm->remote, peer) != WEFT_UNDEFINED)
            return true;
    return false;
}

static bool judge_suspects(void) {
    const weft_remote_process *suspect = weft_remote_process_at(suspects.items[suspects.count - 1]);
    if (is_needed(suspect->peer) && !weft_leaving) {
        if (weft_now() < suspect->lost + grace_nanoseconds)
            return false;
        weft_panic("rank %" PRId64 " of a connected job has died or cannot be reached",
                   suspect->card.name.rank);
    }
    if (!--suspects.count)
        weft_poller_remove(judge_suspects);
    return false;
}

void weft_remote_process_lost(int peer) {
    weft_remote_process *gone = weft_remote_process_at(peer);
    gone->lost = weft_now();
    if (gone->departed)
        return;
    WEFT_PUSH(suspects, peer);
    weft_poller_add(judge_suspects);
}

static bool is_present(int peer) {
    return weft_in_remote_job(peer) && !weft_remote_process_at(peer)->departed &&
           !weft_remote_process_at(peer)->lost;
}

// A send that the program has freed may still be waiting for its receive.
static bool all_delivered(void) {
    for (uint32_t index = 1; index < weft_requests.count; index++) {
        const weft_request *send = weft_request_at(index);
        if (send->class && send->steps && send->withdrawable && is_present(send->channel->peer))
            return false;
    }
    for (int peer = weft_self.boot.size; peer < weft_peer_count; peer++) {
        weft_channel *channel = weft_peers[peer].channel;
        if (channel && is_present(peer) &&
            (!weft_list_empty(&channel->send_queue) || !carrier()->delivered(peer)))
            return false;
    }
    return true;
}

void weft_remote_jobs_leave(void) {
    if (weft_peer_count == weft_self.boot.size)
        return;
    for (int peer = weft_self.boot.size; peer < weft_peer_count; peer++) {
        weft_channel *channel = weft_peers[peer].channel;
        if (channel && !weft_remote_process_at(peer)->lost)
            weft_channel_post(channel, &(weft_frame){.kind = WEFT_FRAME_FAREWELL}, NULL, NULL);
    }
    WEFT_WAIT_UNTIL(all_delivered());
    weft_poller_remove(judge_suspects);
    WEFT_CLEAR(suspects);
}
