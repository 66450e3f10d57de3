#include "engine/peer/remote_job.h"

#include <search.h>

#include "base/array.h"
#include "engine/peer/peer.h"

// The engine's thread changes these two under the mutex, and reads them without.
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;
static WEFT_ARRAY(weft_remote_process *) guests;
static void *by_name; // a tree

weft_remote_process *weft_remote_process_at(int peer) {
    return guests.items[peer - weft_self.boot.size];
}

static int compare_names(const void *first, const void *second) {
    return memcmp(first, second, sizeof(weft_process_name));
}

// For any thread: a card itself never moves or changes.
static const weft_process_address *card_of(int peer) {
    WEFT_HOLD(&changing);
    return &weft_remote_process_at(peer)->card;
}

weft_process_name weft_peer_name(int peer) {
    return weft_in_remote_job(peer) ? card_of(peer)->name
                                    : (weft_process_name){weft_self.job, peer};
}

int weft_peer_named(weft_process_name name) {
    if (name.job == weft_self.job)
        return name.rank >= 0 && name.rank < weft_self.boot.size ? (int)name.rank : -1;
    WEFT_HOLD(&changing);
    weft_remote_process **found = tfind(&name, &by_name, compare_names);
    return found ? (*found)->peer : -1;
}

void weft_peer_remote_job_key(int peer, uint8_t key[WEFT_SIPHASH_BYTES]) {
    if (weft_in_remote_job(peer))
        memcpy(key, card_of(peer)->key, WEFT_SIPHASH_BYTES);
    else
        weft_siphash(weft_self.secret, "guests", sizeof "guests", key);
}

static int check_card(const weft_process_address *card) {
    if (!card->address_bytes || card->address_bytes > sizeof card->address)
        return weft_fail(WEFT_ERR_OTHER, "rank %" PRId64 " of %s job cannot listen on the network",
                         card->name.rank, card->name.job == weft_self.job ? "this" : "the other");
    if (card->settings != weft_self.settings)
        return weft_fail(WEFT_ERR_OTHER, "the other job has another policy; give both the same "
                                         "WEFT_POLICY file, modules and plug-ins");
    return WEFT_OK;
}

int weft_remote_job_admit(const weft_process_address *cards, int count) {
    for (int i = 0; i < count; i++)
        WEFT_TRY(check_card(&cards[i]));
    int added = 0;
    for (const weft_process_address *card = cards; card < cards + count; card++) {
        if (card->name.job == weft_self.job || weft_peer_named(card->name) >= 0)
            continue;
        weft_remote_process *newcomer = weft_alloc(sizeof *newcomer);
        *newcomer = (weft_remote_process){.card = *card, .peer = weft_peer_count + added++};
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

void weft_remote_jobs_clear(void) {
    tdestroy(by_name, free);
    free(guests.items);
    by_name = NULL;
    memset(&guests, 0, sizeof guests);
}
