#include "engine/channel/remote_link.h"

#include <inttypes.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"

enum { FINALISING, UNNAMED }; // a FAREWELL's detail

// The last call of a communicator may have finished at a process that then died, and not yet here.
static const uint64_t grace_nanoseconds = 500000000;

// Processes that may have to be closed or removed.
static weft_list changed = WEFT_LIST_EMPTY(changed);

void (*weft_on_process_closed)(int peer);

static const weft_transport *carrier(void) {
    for (int i = 0; i < weft_transport_slot.count; i++) {
        const weft_transport *transport = (const weft_transport *)weft_transport_slot.modules[i];
        if (transport->invite)
            return transport;
    }
    weft_panic("no transport can reach another job");
}

static bool has_talked(int peer) {
    const weft_channel *channel = weft_peers[peer].channel;
    return channel && (channel->links || channel->inlet);
}

static void say_farewell(int peer, uint16_t reason) {
    weft_frame farewell = {.kind = WEFT_FRAME_FAREWELL, .detail = reason};
    weft_channel_post(weft_peers[peer].channel, &farewell, NULL, NULL);
}

static bool is_in_communicator(int peer) {
    weft_list_each_of (weft_comm, comm, &weft_comms, member)
        if (weft_group_find(comm->remote, peer) != WEFT_UNDEFINED)
            return true;
    return false;
}

static bool is_missed(const weft_remote_process *process) {
    bool vanished = process->lost && !process->leaving && !process->forgot_us;
    return vanished && !weft_leaving && is_in_communicator(process->peer);
}

// A send that will now never be received can still be cancelled, which needs the peer's answer.
static bool has_unfinished_sends(int peer) {
    for (uint32_t index = 1; index < weft_requests.count; index++) {
        const weft_request *request = weft_request_at(index);
        bool is_posted_receive = request->entry.node.next; // whose `channel` means nothing yet
        bool is_unfinished =
            request->class && request->steps && request->comm && !is_posted_receive;
        if (is_unfinished && request->channel == weft_peers[peer].channel &&
            weft_group_find(request->comm->remote, peer) != WEFT_UNDEFINED)
            return true;
    }
    return false;
}

static void close_process(const weft_remote_process *process) {
    weft_channel *channel = weft_channel_to(process->peer);
    weft_peers[process->peer].state = WEFT_CLOSED;
    weft_channel_discard(channel);
    carrier()->close_peer(process->peer);
    weft_on_channel_end(channel, false);
    if (weft_on_process_closed)
        weft_on_process_closed(process->peer);
}

static void remove_process(weft_remote_process *process) {
    weft_remote_process_unlist(process);
    carrier()->close_peer(process->peer);
    if (weft_peers[process->peer].channel)
        weft_channel_destroy(weft_peers[process->peer].channel);
    weft_remote_process_free(process);
}

static void begin_draining(const weft_remote_process *process) {
    if (weft_peers[process->peer].state != WEFT_CONNECTED || !has_talked(process->peer))
        return;
    say_farewell(process->peer, UNNAMED);
    weft_peers[process->peer].state = WEFT_DRAINING;
}

// Takes a process as far towards its removal as it can go now.
static void advance(weft_remote_process *process) {
    int peer = process->peer;
    bool has_hung_up = process->lost || process->forgot_us;
    if (has_hung_up && weft_peers[peer].state != WEFT_CLOSED)
        close_process(process);
    weft_list_remove(&process->changed);
    process->changed.next = NULL;
    if (process->groups)
        return;
    begin_draining(process);
    if (weft_peers[peer].state != WEFT_DRAINING)
        remove_process(process);
}

// A poller, since a transport cannot close a peer while it delivers that peer's frames.
static bool advance_all(void) {
    bool busy = false;
    weft_list_each_of (weft_remote_process, process, &changed, changed) {
        if (process->forgot_us && !process->lost && has_unfinished_sends(process->peer))
            continue;
        if (!is_missed(process)) {
            advance(process);
            busy = true;
        } else if (weft_now() >= process->lost + grace_nanoseconds) {
            weft_panic("rank %" PRId64 " of a connected job has died or cannot be reached",
                       process->address.name.rank);
        }
    }
    if (weft_list_empty(&changed))
        weft_poller_remove(advance_all);
    return busy;
}

static void advance_later(weft_remote_process *process) {
    if (!process->changed.next)
        weft_list_append(&changed, &process->changed);
    weft_poller_add(advance_all);
}

// The farewell leaves at once, since the program may make no further call for a long time.
static void on_unnamed(weft_remote_process *process) {
    begin_draining(process);
    advance_later(process);
}

static weft_delivery on_farewell(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)payload;
    if (!weft_in_remote_job(inlet->channel->peer))
        return WEFT_TAKEN;
    weft_remote_process *process = weft_remote_process_at(inlet->channel->peer);
    process->leaving |= frame->detail == FINALISING;
    process->forgot_us |= frame->detail == UNNAMED;
    advance_later(process);
    return WEFT_TAKEN;
}

void weft_remote_process_lost(int peer) {
    weft_remote_process *process = weft_remote_process_at(peer);
    process->lost = weft_now();
    advance_later(process);
}

void weft_remote_process_will_ask(int peer) {
    if (weft_in_remote_job(peer) && !has_talked(peer))
        weft_remote_process_at(peer)->only_asked = true;
}

static void reopen(weft_remote_process *process) {
    process->forgot_us = process->only_asked = false;
    process->lost = 0;
    weft_channel_start_afresh(weft_peers[process->peer].channel);
    weft_peers[process->peer].state = WEFT_CONNECTED;
}

// It is opened again, so that a message of the program's is never dropped in silence.
bool weft_remote_process_unreachable(int peer) {
    weft_remote_process *process = weft_remote_process_at(peer);
    if (!process->only_asked || weft_channel_to(peer)->envelopes_out)
        return false;
    close_process(process);
    reopen(process);
    advance_later(process);
    return true;
}

int weft_process_address_make(weft_process_address *address) {
    weft_frame_handlers[WEFT_FRAME_FAREWELL] = on_farewell;
    weft_on_process_unnamed = on_unnamed;
    *address = (weft_process_address){.name = weft_peer_name(weft_self.boot.rank),
                                      .settings = weft_self.settings};
    WEFT_TRY(weft_remote_jobs_draw_key());
    weft_peer_remote_job_key(weft_self.boot.rank, address->key);
    size_t bytes;
    WEFT_TRY(carrier()->invite(address->address, &bytes));
    address->address_bytes = bytes;
    return WEFT_OK;
}

void weft_remote_group_await_closing(const weft_group *group) {
    for (int rank = 0; rank < group->size; rank++) {
        int peer = weft_group_peer(group, rank);
        WEFT_WAIT_UNTIL(!weft_in_remote_job(peer) || weft_peers[peer].state != WEFT_DRAINING);
    }
}

void weft_remote_group_reopen(const weft_group *group) {
    for (int rank = 0; rank < group->size; rank++) {
        int peer = weft_group_peer(group, rank);
        if (weft_peers[peer].state == WEFT_CLOSED)
            reopen(weft_remote_process_at(peer));
    }
}

void weft_remote_process_route(int peer, weft_stack *stack, void *address, size_t *bytes) {
    const weft_process_address *known = &weft_remote_process_at(peer)->address;
    stack->transport = carrier();
    stack->reliability =
        (const weft_reliability *)weft_module_named(&weft_reliability_slot, "none");
    *bytes = known->address_bytes;
    memcpy(address, known->address, *bytes);
}

bool weft_remote_jobs_named(void) {
    for (int peer = weft_self.boot.size; peer < weft_peer_count; peer++) {
        const weft_remote_process *process = weft_remote_process_at(peer);
        if (process && process->groups)
            return true;
    }
    return false;
}

static bool is_present(int peer) {
    const weft_remote_process *process =
        weft_in_remote_job(peer) ? weft_remote_process_at(peer) : NULL;
    return process && !process->leaving && !process->forgot_us && !process->lost;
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
    if (!weft_remote_process_count)
        return;
    for (int peer = weft_self.boot.size; peer < weft_peer_count; peer++)
        if (has_talked(peer) && weft_peers[peer].state == WEFT_CONNECTED)
            say_farewell(peer, FINALISING);
    WEFT_WAIT_UNTIL(all_delivered());
    weft_poller_remove(advance_all);
    weft_on_process_unnamed = NULL;
}
