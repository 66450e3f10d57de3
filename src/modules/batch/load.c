// The library's side of flow/local.h. A receiver speaks only when its load has changed, so a batch
// that repeats costs no notes.
//
// Ranks of one host share an adapter, and add their loads together in a collective. In a step they
// do not, since a rank that has stopped taking steps would never say so.

#include "flow/local.h"
#include "modules/batch/state.h"

enum { SENT, RECEIVED };

// Links between switches cannot be seen, but their losses can. A loss costs far more than going too
// slowly does, so caution rises in steps and fades over hundreds of batches.
static const double CAUTION_STEP = 0.15, CAUTION_KEPT = 0.998, MOST_CAUTION = 1;

typedef struct weft_mate {
    int peer;
    double bytes[2];
} weft_mate;

static bool differs(double a, double b) {
    return fabs(a - b) > 0.01 * fmax(a, b);
}

static struct weft_load *find_load(weft_loads *loads, uint64_t bytes) {
    for (int i = 0; i < WEFT_LOADS; i++) {
        if (loads->entries[i].bytes == bytes)
            return &loads->entries[i];
    }
    return NULL;
}

static void keep_load(weft_loads *loads, struct weft_load load) {
    struct weft_load *known = find_load(loads, load.bytes);
    *(known ? known : &loads->entries[loads->next++ % WEFT_LOADS]) = load;
}

static weft_adapter_load host_load(const weft_party *party, double sent, double received) {
    return weft_local_load((double[]){sent, party->shared[SENT]}, 2,
                           (double[]){received, party->shared[RECEIVED]}, 2, weft_site.bandwidth);
}

void weft_load_tell(weft_party *party, const weft_portions *receives) {
    double seconds = host_load(party, 0, weft_portions_bytes(receives)).receiving;
    for (size_t i = 0; i < receives->count; i++) {
        struct weft_load load = {receives->items[i].bytes, seconds};
        int peer = weft_party_peer(party, receives->items[i].rank);
        weft_loads *told = &weft_partner_of(peer)->told;
        const struct weft_load *known = find_load(told, load.bytes);
        if (load.bytes <= weft_site.chunk || (known && !differs(known->seconds, seconds)))
            continue;
        keep_load(told, load);
        weft_note_send(party, peer, WEFT_NOTE_LOAD, (weft_note){.bytes = sizeof load}, &load);
    }
}

double weft_load_seconds(const weft_party *party, const weft_portion *send, double total,
                         bool *heard) {
    weft_partner *partner = weft_partner_of(weft_party_peer(party, send->rank));
    const struct weft_load *known = find_load(&partner->heard, send->bytes);
    weft_adapter_load receiver = {.receiving = known ? known->seconds : 0};
    double bytes = (double)send->bytes, rate;
    weft_local_rates(host_load(party, total, 0), &bytes, &receiver, 1, weft_site.headroom, &rate);
    *heard = known;
    return bytes / rate * (1 + party->latest->caution);
}

void weft_load_learn(const weft_party *party, weft_pattern *pattern, bool over) {
    bool lost = false;
    for (size_t i = 0; i < pattern->sends.count && !pattern->course.count; i++) {
        weft_partner *partner =
            weft_partner_of(weft_party_peer(party, pattern->sends.items[i].rank));
        weft_link *link = partner->meter.channel->link;
        uint32_t losses = link && link->losses ? link->losses(link) : 0;
        lost |= (int32_t)(losses - partner->losses) > 0;
        partner->losses = losses;
    }
    if (over)
        pattern->caution = lost ? fmin(pattern->caution + CAUTION_STEP, MOST_CAUTION)
                                : pattern->caution * CAUTION_KEPT;
}

// One pass serves all the notes of a turn.
static bool take_news(void) {
    weft_poller_remove(take_news);
    weft_list_each (node, &weft_parties) {
        weft_party *party = WEFT_CONTAINER(node, weft_party, member);
        if (party->stale && party->latest && !weft_leaving) {
            weft_load_tell(party, &party->latest->receives);
            weft_pattern_steer(party, false);
        }
        party->stale = false;
    }
    return true;
}

static void mark_stale(weft_party *party) {
    party->stale = true;
    weft_poller_add(take_news);
}

void weft_hear_load(weft_party *party, int peer, const weft_note *note, const void *body) {
    if (note->bytes != sizeof(struct weft_load))
        return;
    keep_load(&weft_partner_of(peer)->heard, *(const struct weft_load *)body);
    mark_stale(party);
}

static void find_mates(weft_party *party) {
    for (int rank = 0; !party->mates_known && weft_host.ranks > 1 && rank < party->comm->size;
         rank++) {
        int peer = weft_party_peer(party, rank);
        if (weft_peers[peer].locality == WEFT_HOST)
            WEFT_PUSH(party->mates, (weft_mate){.peer = peer});
    }
    party->mates_known = true;
}

void weft_load_share(weft_party *party, const weft_pattern *pattern) {
    double own[2] = {weft_portions_bytes(&pattern->sends), weft_portions_bytes(&pattern->receives)};
    if (!party->comm ||
        (!differs(own[SENT], party->own[SENT]) && !differs(own[RECEIVED], party->own[RECEIVED])))
        return;
    memcpy(party->own, own, sizeof own);
    find_mates(party);
    for (size_t i = 0; i < party->mates.count; i++)
        weft_note_send(party, party->mates.items[i].peer, WEFT_NOTE_SHARE,
                       (weft_note){.bytes = sizeof own}, own);
}

void weft_hear_share(weft_party *party, int peer, const weft_note *note, const void *body) {
    if (!party->comm || note->bytes != sizeof party->own)
        return;
    find_mates(party);
    party->shared[SENT] = party->shared[RECEIVED] = 0;
    for (size_t i = 0; i < party->mates.count; i++) {
        weft_mate *mate = &party->mates.items[i];
        if (mate->peer == peer)
            memcpy(mate->bytes, body, sizeof mate->bytes);
        party->shared[SENT] += mate->bytes[SENT];
        party->shared[RECEIVED] += mate->bytes[RECEIVED];
    }
    mark_stale(party);
}
