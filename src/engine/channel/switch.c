#include "engine/channel/switch.h"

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
    int64_t window = stack->flow->window(channel);
    int64_t growth = window - channel->window;
    channel->window = window;
    weft_frame takeover = {.kind = WEFT_FRAME_TAKEOVER,
                           .detail = (uint16_t)++channel->links,
                           .word[1] = (uint64_t)window};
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

// A peer that is being moved gets no link until that is over, but frames may be posted to it.
static int connect_later(weft_channel *channel) {
    weft_channel_pause(channel);
    if (channel->stack.transport)
        return WEFT_OK;
    weft_situation situation = {.locality = weft_peers[channel->peer].locality};
    WEFT_TRY(weft_stack_choose(&situation, &channel->stack));
    weft_channel_choose(channel);
    return WEFT_OK;
}

static int connect_first(weft_channel *channel) {
    weft_situation situation = {.locality = weft_peers[channel->peer].locality};
    weft_stack stack;
    WEFT_TRY(weft_stack_choose(&situation, &stack));
    char address[WEFT_BOOT_VALUE];
    size_t bytes = 0;
    if (weft_in_remote_job(channel->peer)) {
        weft_remote_process_route(channel->peer, &stack, address, &bytes);
    } else if (in_directory[transport_position(&stack)]) {
        bytes = sizeof address;
        WEFT_TRY(look_up(channel->peer, stack.transport, address, &bytes));
    }
    return install(channel, &stack, address, bytes, NULL);
}

void weft_channel_connect(weft_channel *channel) {
    weft_peer_state state = weft_peer_state_of(channel->peer);
    bool is_paused = state == WEFT_DRAINING || state == WEFT_PARKED;
    if (is_paused ? connect_later(channel) : connect_first(channel))
        weft_panic("cannot reach rank %d: %s", channel->peer, weft_error_text());
}

void weft_channel_prefetch(int peer) {
    const weft_channel *channel = weft_peers[peer].channel;
    if ((channel && channel->links) || weft_in_remote_job(peer))
        return;
    weft_peer_prefetch(peer);
    weft_situation situation = {.locality = weft_peer_locate(peer)};
    weft_stack stack;
    if (weft_stack_choose(&situation, &stack) || !in_directory[transport_position(&stack)])
        return;
    WEFT_WITHOUT_LOCK;
    weft_boot_prefetch(peer, stack.transport->module.name);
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

weft_request *weft_channel_switch(weft_channel *channel, const weft_stack *stack) {
    weft_request *request = weft_request_create(&weft_plain_class, NULL);
    char address[WEFT_BOOT_VALUE];
    size_t bytes;
    bool keeps_its_stack = weft_in_remote_job(channel->peer);
    if (!keeps_its_stack)
        weft_request_fail(request, prepare(channel, stack, address, &bytes));
    if (keeps_its_stack || request->error) {
        weft_request_step(request);
        return request;
    }
    change *wanted = weft_alloc(sizeof *wanted);
    *wanted = (change){.stack = *stack, .request = request};
    wanted->interrupted = weft_peer_state_of(channel->peer) != WEFT_CONNECTED;
    weft_list_append(&channel->changes, &wanted->node);
    if (channel->changes.next == &wanted->node)
        offer_first(channel);
    return request;
}

static int consider(weft_channel *channel, const offer *named, void *address, size_t *bytes) {
    if (named->transport >= weft_transport_slot.count ||
        named->reliability >= weft_reliability_slot.count || named->flow >= weft_flow_slot.count)
        return weft_fail(WEFT_ERR_OTHER, "it does not have that module");
    weft_stack stack = {(const weft_transport *)weft_transport_slot.modules[named->transport],
                        (const weft_reliability *)weft_reliability_slot.modules[named->reliability],
                        (const weft_flow *)weft_flow_slot.modules[named->flow]};
    return prepare(channel, &stack, address, bytes);
}

static weft_delivery on_offer(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)frame;
    char address[WEFT_BOOT_VALUE];
    size_t bytes;
    bool refused = consider(inlet->channel, payload, address, &bytes);
    weft_frame answer = {.kind = WEFT_FRAME_ANSWER,
                         .detail = refused ? REFUSED : ACCEPTED,
                         .bytes = (uint32_t)(refused ? strlen(weft_error_text()) : bytes)};
    weft_channel_post(inlet->channel, &answer, refused ? weft_error_text() : address, NULL);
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
    if (!channel->links && channel->stack.transport)
        weft_channel_connect(channel);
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
