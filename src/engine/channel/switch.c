#include "engine/channel/switch.h"

#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "boot/boot.h"
#include "engine/channel/adapters.h"
#include "engine/channel/frame.h"
#include "engine/channel/remote_link.h"
#include "engine/channel/send_queue.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"
#include "engine/peer/peer.h"
#include "engine/peer/remote_job.h"

typedef struct {
    weft_list node;
    weft_stack stack;
    weft_request *request;
    bool interrupted; // by a move, so that its answer may be out of date
} change;

// The payload of an OFFER: each module's position in its slot.
typedef struct {
    uint8_t transport, reliability, flow;
} offer;

enum { ACCEPTED, REFUSED }; // an ANSWER's detail; its payload is the address, or the reason

weft_link_hook_set weft_link_hooks;

// For each transport, whether peers have given the launcher their addresses, under its name.
static bool in_directory[WEFT_SLOT_MODULES];

static int transport_position(const weft_stack *stack) {
    return weft_module_position(&weft_transport_slot, &stack->transport->module);
}

// Returns by how much it has grown.
static int64_t set_window(weft_channel *channel) {
    int64_t before = channel->window;
    channel->window = channel->stack.flow->window(channel);
    return channel->window - before;
}

// From here on, what is posted suits the new stack and leaves through it. In a TAKEOVER, `detail`
// counts the channel's links, and word[1] is the flow window.
static int install(weft_channel *channel, const weft_stack *stack, const void *address,
                   size_t bytes, weft_request *request) {
    weft_link *link;
    WEFT_TRY(stack->transport->open(channel->peer, address, bytes, &link));
    if (stack->reliability->wrap)
        link = stack->reliability->wrap(channel, stack->transport, link);
    channel->stack = *stack;
    weft_channel_suit_link(channel, link);
    int64_t growth = set_window(channel);
    weft_frame takeover = {.kind = WEFT_FRAME_TAKEOVER,
                           .detail = (uint16_t)++channel->links,
                           .word[1] = (uint64_t)channel->window};
    weft_channel_choose(channel);
    weft_channel_relink(channel, link, &takeover, request);
    weft_link_hooks.opened(channel, growth);
    return WEFT_OK;
}

// All ranks have the same rules, so only its adapters can have led a peer to another transport.
static int fail_unlike(int peer) {
    char other[WEFT_BOOT_VALUE + 1] = "";
    WEFT_TRY(weft_boot_get(peer, "host", other, &(size_t){WEFT_BOOT_VALUE}));
    bool here = weft_adapters();
    return weft_fail(WEFT_ERR_OTHER,
                     "host %s has no RDMA adapter, but host %s has one; WEFT_TRANSPORT=tcp, or the "
                     "rule 'transport = tcp when locality > host', suits all hosts",
                     here ? other : weft_self.host, here ? weft_self.host : other);
}

// A peer that listens otherwise fails in weft_switch_compare, but this rank may end the job first.
static int look_up(int peer, const weft_transport *transport, void *address, size_t *bytes) {
    int failure = weft_boot_get(peer, transport->module.name, address, bytes);
    for (int i = 0; failure && i < weft_transport_slot.count; i++) {
        const weft_module *other = weft_transport_slot.modules[i];
        if (!in_directory[i] && !weft_boot_get(peer, other->name, address, bytes))
            return fail_unlike(peer);
    }
    return failure;
}

static int choose_first_stack(int peer, weft_stack *stack) {
    return weft_stack_choose(&(weft_situation){.locality = weft_peers[peer].locality}, stack);
}

static bool is_held_by_move(int peer) {
    weft_peer_state state = weft_peer_state_of(peer);
    return state == WEFT_DRAINING || state == WEFT_PARKED;
}

bool weft_channel_is_connecting(const weft_channel *channel) {
    return channel->pause && !channel->links && !is_held_by_move(channel->peer);
}

static void require_contact(int peer, int failure) {
    if (failure)
        weft_panic("cannot reach rank %d: %s", peer, weft_error_text());
}

// A peer that is being moved gets no link until that is over, but frames may be posted to it.
static int connect_later(weft_channel *channel) {
    weft_channel_pause(channel);
    if (channel->stack.transport)
        return WEFT_OK;
    WEFT_TRY(choose_first_stack(channel->peer, &channel->stack));
    weft_channel_choose(channel);
    return WEFT_OK;
}

static int fetch_address_unlocked(int peer, const weft_stack *stack, void *address, size_t *bytes) {
    WEFT_WITHOUT_LOCK;
    return weft_boot_get(peer, stack->transport->module.name, address, bytes);
}

// Leaves the channel as it is if the answer has been overtaken, by a move or by another thread.
static int try_to_connect(weft_channel *channel) {
    weft_stack stack;
    WEFT_TRY(choose_first_stack(channel->peer, &stack));
    char address[WEFT_BOOT_VALUE];
    size_t bytes = 0;
    if (in_directory[transport_position(&stack)]) {
        uint32_t moves = weft_self.moves;
        bytes = sizeof address;
        int failure = fetch_address_unlocked(channel->peer, &stack, address, &bytes);
        if (moves != weft_self.moves || !weft_channel_is_connecting(channel))
            return WEFT_OK;
        if (failure) // to say why
            WEFT_TRY(look_up(channel->peer, stack.transport, address, &bytes));
    }
    WEFT_TRY(install(channel, &stack, address, bytes, NULL));
    weft_channel_unpause(channel);
    weft_channel_choose(channel);
    weft_channel_flush(channel);
    return WEFT_OK;
}

// A deferred call. What a move interrupts begins again when the channel is resumed.
static void make_contact(const void *argument) {
    int peer = *(const int *)argument;
    while (!is_held_by_move(peer)) {
        weft_channel *channel = weft_peers[peer].channel;
        if (weft_peer_needs_locating(peer))
            weft_peer_locate_unlocked(peer);
        else if (weft_channel_is_connecting(channel))
            require_contact(peer, try_to_connect(channel));
        else
            return;
    }
}

void weft_channel_locate(const weft_channel *channel) {
    if (weft_peer_needs_locating(channel->peer) && weft_lock_can_defer())
        weft_lock_defer(make_contact, &channel->peer, sizeof channel->peer);
    else
        weft_peer_locate(channel->peer);
}

// The channel has its credit at once, so that its first messages can be eager.
static void defer_connecting(weft_channel *channel, const weft_stack *stack) {
    weft_channel_pause(channel);
    channel->stack = *stack;
    int64_t growth = set_window(channel);
    weft_channel_choose(channel);
    weft_link_hooks.opened(channel, growth);
    weft_lock_defer(make_contact, &channel->peer, sizeof channel->peer);
}

static int connect_first(weft_channel *channel) {
    int peer = channel->peer;
    weft_stack stack;
    WEFT_TRY(choose_first_stack(peer, &stack));
    char address[WEFT_BOOT_VALUE];
    size_t bytes = 0;
    bool has_address = in_directory[transport_position(&stack)];
    if (weft_in_remote_job(peer)) {
        weft_remote_process_route(peer, &stack, address, &bytes);
    } else if ((has_address || weft_peer_needs_locating(peer)) && weft_lock_can_defer()) {
        defer_connecting(channel, &stack);
        return WEFT_OK;
    } else if (has_address) {
        bytes = sizeof address;
        WEFT_TRY(look_up(peer, stack.transport, address, &bytes));
    }
    return install(channel, &stack, address, bytes, NULL);
}

void weft_channel_connect(weft_channel *channel) {
    bool is_deferred = weft_channel_is_connecting(channel) && !weft_in_remote_job(channel->peer);
    if (is_held_by_move(channel->peer))
        require_contact(channel->peer, connect_later(channel));
    else if (!is_deferred)
        require_contact(channel->peer, connect_first(channel));
}

int weft_switches_loading;

// A transport's first load is slow. A move stops transports, so it waits for the loads that have
// begun, and those that begin during it keep the lock.
static bool defers_preload(const weft_transport *transport) {
    return transport->preload && weft_lock_can_defer() && !weft_movers.count;
}

static void preload(const weft_transport *transport) {
    {
        WEFT_WITHOUT_LOCK;
        transport->preload();
    }
    weft_switches_loading--;
}

static int prepare(weft_channel *channel, const weft_stack *stack, void *address, size_t *bytes) {
    WEFT_TRY(weft_stack_check(stack, weft_peers[channel->peer].locality));
    *bytes = 0;
    return stack->transport->listen(address, bytes);
}

static void offer_first(weft_channel *channel) {
    const weft_stack *stack = &WEFT_CONTAINER(channel->changes.next, change, node)->stack;
    offer named = {transport_position(stack),
                   weft_module_position(&weft_reliability_slot, &stack->reliability->module),
                   weft_module_position(&weft_flow_slot, &stack->flow->module)};
    weft_channel_post(channel, &(weft_frame){.kind = WEFT_FRAME_OFFER, .bytes = sizeof named},
                      &named, NULL);
}

static void begin_switch(weft_channel *channel, const weft_stack *stack, weft_request *request) {
    char address[WEFT_BOOT_VALUE];
    size_t bytes;
    weft_request_fail(request, prepare(channel, stack, address, &bytes));
    if (request->error) {
        weft_request_step(request);
        return;
    }
    change *wanted = weft_alloc(sizeof *wanted);
    *wanted = (change){.stack = *stack, .request = request};
    wanted->interrupted = weft_peer_state_of(channel->peer) != WEFT_CONNECTED;
    weft_list_append(&channel->changes, &wanted->node);
    if (channel->changes.next == &wanted->node)
        offer_first(channel);
}

// Either end of a switch, while it waits for its transport to be loaded.
typedef struct {
    weft_channel *channel;
    weft_stack stack;
    weft_request *request; // the sender's
} delayed_switch;

static void defer_preload(void (*then)(const void *), const delayed_switch *delayed) {
    weft_switches_loading++;
    weft_lock_defer(then, delayed, sizeof *delayed);
}

static void load_and_begin(const void *argument) {
    const delayed_switch *delayed = argument;
    preload(delayed->stack.transport);
    begin_switch(delayed->channel, &delayed->stack, delayed->request);
}

weft_request *weft_channel_switch(weft_channel *channel, const weft_stack *stack) {
    weft_request *request = weft_request_create(&weft_plain_class, NULL);
    delayed_switch delayed = {channel, *stack, request};
    if (weft_in_remote_job(channel->peer)) // it keeps its stack
        weft_request_step(request);
    else if (defers_preload(stack->transport))
        defer_preload(load_and_begin, &delayed);
    else
        begin_switch(channel, stack, request);
    return request;
}

static void refuse_offer(weft_channel *channel, const char *reason) {
    weft_frame answer = {
        .kind = WEFT_FRAME_ANSWER, .detail = REFUSED, .bytes = (uint32_t)strlen(reason)};
    weft_channel_post(channel, &answer, reason, NULL);
}

static void answer_offer(weft_channel *channel, const weft_stack *stack) {
    char address[WEFT_BOOT_VALUE];
    size_t bytes;
    if (prepare(channel, stack, address, &bytes)) {
        refuse_offer(channel, weft_error_text());
        return;
    }
    weft_frame answer = {.kind = WEFT_FRAME_ANSWER, .detail = ACCEPTED, .bytes = (uint32_t)bytes};
    weft_channel_post(channel, &answer, address, NULL);
}

static void load_and_answer(const void *argument) {
    const delayed_switch *delayed = argument;
    preload(delayed->stack.transport);
    answer_offer(delayed->channel, &delayed->stack);
}

static weft_delivery on_offer(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)frame;
    const offer *named = payload;
    weft_channel *channel = inlet->channel;
    if (named->transport >= weft_transport_slot.count ||
        named->reliability >= weft_reliability_slot.count || named->flow >= weft_flow_slot.count) {
        refuse_offer(channel, "it does not have that module");
        return WEFT_TAKEN;
    }
    weft_stack stack = {(const weft_transport *)weft_transport_slot.modules[named->transport],
                        (const weft_reliability *)weft_reliability_slot.modules[named->reliability],
                        (const weft_flow *)weft_flow_slot.modules[named->flow]};
    delayed_switch delayed = {channel, stack, NULL};
    if (defers_preload(stack.transport) && !weft_in_remote_job(channel->peer))
        defer_preload(load_and_answer, &delayed);
    else
        answer_offer(channel, &stack);
    return WEFT_TAKEN;
}

// Offers a switch again, unless a move has made its stack unsound. Says whether it did.
static bool repeat_offer(weft_channel *channel, change *offered) {
    char address[WEFT_BOOT_VALUE];
    size_t bytes;
    if (prepare(channel, &offered->stack, address, &bytes))
        return false;
    offered->interrupted = weft_peer_state_of(channel->peer) != WEFT_CONNECTED;
    offer_first(channel);
    return true;
}

static int take_answer(weft_channel *channel, const change *offered, const weft_frame *answer,
                       const void *payload) {
    if (answer->detail == REFUSED)
        return weft_fail(WEFT_ERR_OTHER, "rank %d refused: %.*s", channel->peer, (int)answer->bytes,
                         (const char *)payload);
    return install(channel, &offered->stack, payload, answer->bytes, offered->request);
}

static weft_delivery on_answer(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    weft_channel *channel = inlet->channel;
    change *offered = WEFT_CONTAINER(channel->changes.next, change, node);
    if (!offered->interrupted)
        weft_request_fail(offered->request, take_answer(channel, offered, frame, payload));
    else if (repeat_offer(channel, offered))
        return WEFT_TAKEN;
    weft_list_remove(&offered->node);
    if (!weft_list_empty(&channel->changes))
        offer_first(channel);
    weft_request_step(offered->request);
    free(offered);
    return WEFT_TAKEN;
}

static weft_delivery on_takeover(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)payload;
    weft_channel *channel = inlet->channel;
    weft_inlet *old = channel->inlet;
    if (weft_peer_state_of(channel->peer) == WEFT_PARKED)
        return WEFT_HELD; // it has arrived, and this rank is about to hear where
    if (frame->detail != (uint16_t)(channel->inlets + 1) || (old && old->frames != frame->word[0]))
        return WEFT_HELD;
    channel->inlets++;
    channel->inlet = inlet;
    if (old && old->close)
        old->close(old);
    weft_link_hooks.taken_over(channel, (int64_t)frame->word[1]);
    return WEFT_TAKEN;
}

void weft_channel_drain(weft_channel *channel) {
    weft_list_each_of (change, each, &channel->changes, node)
        each->interrupted = true;
    weft_channel_pause(channel);
}

void weft_channel_resume(weft_channel *channel) {
    if (!channel->pause)
        return;
    if (!channel->links && channel->stack.transport) {
        require_contact(channel->peer, connect_first(channel));
        if (!channel->links) // a deferred call goes on from here
            return;
    }
    weft_channel_unpause(channel);
    if (channel->links)
        weft_channel_choose(channel);
}

void weft_switch_abandon(weft_channel *channel) {
    weft_list_each_of (change, each, &channel->changes, node)
        free(each);
}

static int listen_for(weft_locality locality, bool *listening) {
    weft_stack stack;
    WEFT_TRY(weft_stack_choose(&(weft_situation){.locality = locality}, &stack));
    int position = transport_position(&stack);
    if (listening[position])
        return WEFT_OK;
    listening[position] = true;
    char address[WEFT_BOOT_VALUE];
    size_t bytes = 0;
    WEFT_TRY(stack.transport->listen(address, &bytes));
    in_directory[position] = bytes;
    return bytes ? weft_boot_put(stack.transport->module.name, address, bytes) : WEFT_OK;
}

static const char *remote_transport(void) {
    weft_situation remote = {.locality = WEFT_REMOTE};
    return weft_choose(&weft_transport_slot, &remote, 0).module->name;
}

static int listen_up_to(weft_locality farthest) {
    bool listening[WEFT_SLOT_MODULES] = {0};
    for (int locality = farthest; locality <= WEFT_SELF; locality++)
        WEFT_TRY(listen_for(locality, listening));
    return WEFT_OK;
}

int weft_switch_listen_everywhere(void) {
    return listen_up_to(WEFT_REMOTE);
}

int weft_switch_start(bool *published) {
    weft_frame_handlers[WEFT_FRAME_OFFER] = on_offer;
    weft_frame_handlers[WEFT_FRAME_ANSWER] = on_answer;
    weft_frame_handlers[WEFT_FRAME_TAKEOVER] = on_takeover;

    // Every rank finds the same: either all of them have peers on other hosts, or none has.
    int farthest = weft_host.ranks < weft_self.boot.size ? WEFT_REMOTE : WEFT_HOST;
    WEFT_TRY(listen_up_to(farthest));
    *published = memchr(in_directory, true, sizeof in_directory);
    if (farthest == WEFT_HOST || weft_self.boot.rank)
        return WEFT_OK;
    return weft_boot_put("transport", remote_transport(), strlen(remote_transport()));
}

int weft_switch_compare(void) {
    char first[WEFT_BOOT_VALUE + 1] = "";
    if (weft_host.ranks == weft_self.boot.size)
        return WEFT_OK;
    WEFT_TRY(weft_boot_get(0, "transport", first, &(size_t){WEFT_BOOT_VALUE}));
    return strcmp(first, remote_transport()) ? fail_unlike(0) : WEFT_OK;
}

void weft_switch_watch_neighbour(void) {
    int next = (weft_self.boot.rank + 1) % weft_self.boot.size;
    weft_situation situation = {.locality = weft_peer_locate(next)};
    weft_stack stack;
    char address[WEFT_BOOT_VALUE];
    size_t bytes = sizeof address;
    if (situation.locality < WEFT_HOST && !weft_stack_choose(&situation, &stack) &&
        stack.transport->watches &&
        !weft_boot_get(next, stack.transport->module.name, address, &bytes))
        stack.transport->open(next, address, bytes, NULL);
}
