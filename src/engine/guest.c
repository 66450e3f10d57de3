#include "engine/guest.h"

#include <search.h>

#include "engine/message.h"

// The last call of a communicator may have finished at a guest that then died, and not yet here.
static const uint64_t grace_nanoseconds = 500000000;

typedef struct {
    weft_card card;
    int peer;
    bool departed; // it has said farewell
    uint64_t lost; // when its connection ended, or zero
} guest;

// The engine's thread changes these two under the mutex, and reads them without.
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;
static WEFT_ARRAY(guest *) guests;
static void *by_name; // a tree

static weft_ints suspects; // lost without a farewell, and not yet judged

static guest *guest_at(int peer) {
    return guests.items[peer - weft_self.boot.size];
}

static int compare_names(const void *first, const void *second) {
    return memcmp(first, second, sizeof(weft_process_name));
}

// For any thread: a card itself never moves or changes.
static const weft_card *card_of(int peer) {
    WEFT_HOLD(&changing);
    return &guest_at(peer)->card;
}

weft_process_name weft_peer_name(int peer) {
    return weft_is_guest(peer) ? card_of(peer)->name : (weft_process_name){weft_self.job, peer};
}

int weft_peer_named(weft_process_name name) {
    if (name.job == weft_self.job)
        return name.rank >= 0 && name.rank < weft_self.boot.size ? (int)name.rank : -1;
    WEFT_HOLD(&changing);
    guest **found = tfind(&name, &by_name, compare_names);
    return found ? (*found)->peer : -1;
}

void weft_peer_guest_key(int peer, uint8_t key[WEFT_SIPHASH_BYTES]) {
    if (weft_is_guest(peer))
        memcpy(key, card_of(peer)->key, WEFT_SIPHASH_BYTES);
    else
        weft_siphash(weft_self.secret, "guests", sizeof "guests", key);
}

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
    if (weft_is_guest(inlet->channel->peer))
        guest_at(inlet->channel->peer)->departed = true;
    return WEFT_TAKEN;
}

int weft_card_make(weft_card *card) {
    weft_frame_handlers[WEFT_FRAME_FAREWELL] = on_farewell;
    *card =
        (weft_card){.name = weft_peer_name(weft_self.boot.rank), .settings = weft_self.settings};
    weft_peer_guest_key(weft_self.boot.rank, card->key);
    size_t bytes;
    WEFT_TRY(carrier()->invite(card->address, &bytes));
    card->address_bytes = bytes;
    return WEFT_OK;
}

static int check_card(const weft_card *card) {
    if (!card->address_bytes || card->address_bytes > sizeof card->address)
        return weft_fail(WEFT_ERR_OTHER, "rank %" PRId64 " of %s job cannot listen on the network",
                         card->name.rank, card->name.job == weft_self.job ? "this" : "the other");
    if (card->settings != weft_self.settings)
        return weft_fail(WEFT_ERR_OTHER, "the other job has another policy; give both the same "
                                         "WEFT_POLICY file, modules and plug-ins");
    return WEFT_OK;
}

int weft_guests_admit(const weft_card *cards, int count) {
    for (int i = 0; i < count; i++)
        WEFT_TRY(check_card(&cards[i]));
    int added = 0;
    for (const weft_card *card = cards; card < cards + count; card++) {
        if (card->name.job == weft_self.job || weft_peer_named(card->name) >= 0)
            continue;
        guest *newcomer = weft_alloc(sizeof *newcomer);
        *newcomer = (guest){.card = *card, .peer = weft_peer_count + added++};
        pthread_mutex_lock(&changing);
        WEFT_PUSH(guests, newcomer);
        if (!tsearch(newcomer, &by_name, compare_names))
            weft_panic("out of memory");
        pthread_mutex_unlock(&changing);
    }
    if (added)
        weft_peers_add(added);
    return WEFT_OK;
}

void weft_guest_route(int peer, weft_stack *stack, void *address, size_t *bytes) {
    const weft_card *card = &guest_at(peer)->card;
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
    const guest *suspect = guest_at(suspects.items[suspects.count - 1]);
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

void weft_guest_lost(int peer) {
    guest *gone = guest_at(peer);
    gone->lost = weft_now();
    if (gone->departed)
        return;
    WEFT_PUSH(suspects, peer);
    weft_poller_add(judge_suspects);
}

static bool is_present(int peer) {
    return weft_is_guest(peer) && !guest_at(peer)->departed && !guest_at(peer)->lost;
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
            (!weft_list_empty(&channel->backlog) || !carrier()->delivered(peer)))
            return false;
    }
    return true;
}

void weft_guests_leave(void) {
    if (!guests.count)
        return;
    for (int peer = weft_self.boot.size; peer < weft_peer_count; peer++) {
        weft_channel *channel = weft_peers[peer].channel;
        if (channel && !guest_at(peer)->lost)
            weft_channel_post(channel, &(weft_frame){.kind = WEFT_FRAME_FAREWELL}, NULL, NULL);
    }
    WEFT_WAIT_UNTIL(all_delivered());
}

void weft_guests_clear(void) {
    tdestroy(by_name, free);
    free(guests.items);
    free(suspects.items);
    by_name = NULL;
    memset(&guests, 0, sizeof guests);
    suspects = (weft_ints){0};
}
