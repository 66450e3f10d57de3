// The `local` schedule, as one rank computes it: it tells the ranks that send to it how long its
// adapter needs. A receiver speaks only when that has changed, so a batch that repeats costs no
// memos.
//
// Ranks of one host share an adapter, and add their loads together in a collective. In a step they
// do not, since a rank that has stopped taking steps would never say so.

#include "engine/channel/stack.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"
#include "engine/peer/peer.h"
#include "modules/batch/state.h"

enum { SENT, RECEIVED };

// Links between switches cannot be seen, but their losses can. A loss costs far more than going too
// slowly does, so caution rises in steps and fades over hundreds of batches.
static const double CAUTION_STEP = 0.15, CAUTION_KEPT = 0.998, MOST_CAUTION = 1;

typedef struct weft_mate {
    int rank;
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

void weft_load_tell(weft_batch_group *party, const weft_portions *receives) {
    double seconds =
        (weft_portions_bytes(receives) + party->shared[RECEIVED]) / weft_site.bandwidth;
    for (size_t i = 0; i < receives->count; i++) {
        struct weft_load load = {receives->items[i].bytes, seconds};
        int rank = (int)receives->items[i].rank;
        weft_loads *told = &weft_partner_in(party, rank)->told;
        const struct weft_load *known = find_load(told, load.bytes);
        if (load.bytes <= weft_site.chunk || (known && !differs(known->seconds, seconds)))
            continue;
        keep_load(told, load);
        weft_memo_send(party, rank, WEFT_MEMO_LOAD, (weft_memo){.bytes = sizeof load}, &load);
    }
}

double weft_load_seconds(const weft_batch_group *party, const weft_portion *send, double total,
                         bool *heard) {
    const struct weft_load *known =
        find_load(&weft_partner_in(party, send->rank)->heard, send->bytes);
    double sending = (total + party->shared[SENT]) / weft_site.bandwidth;
    *heard = known;
    return fmax(sending, known ? known->seconds : 0) * (1 + weft_site.headroom) *
           (1 + party->latest->caution);
}

void weft_load_learn(const weft_batch_group *party, weft_pattern *pattern, bool over) {
    bool lost = false;
    for (size_t i = 0; i < pattern->sends.count && !pattern->course.count; i++) {
        weft_partner *partner = weft_partner_in(party, pattern->sends.items[i].rank);
        weft_link *link = partner->meter.channel->link;
        uint32_t losses = link && link->losses ? link->losses(link) : 0;
        lost |= (int32_t)(losses - partner->losses) > 0;
        partner->losses = losses;
    }
    if (over)
        pattern->caution = lost ? fmin(pattern->caution + CAUTION_STEP, MOST_CAUTION)
                                : pattern->caution * CAUTION_KEPT;
}

static void mark_stale(weft_batch_group *party) {
    party->stale = true;
    weft_poller_add(weft_patterns_review);
}

void weft_hear_load(weft_batch_group *party, const weft_memo *memo) {
    if (memo->bytes != sizeof(struct weft_load))
        return;
    keep_load(&weft_partner_in(party, memo->rank)->heard, *(const struct weft_load *)(memo + 1));
    mark_stale(party);
}

void weft_load_reset(weft_batch_group *party) {
    party->mates.count = 0;
    party->own[SENT] = party->own[RECEIVED] = party->shared[SENT] = party->shared[RECEIVED] = 0;
    for (int rank = 0; party->comm && weft_host.ranks > 1 && rank < party->comm->size; rank++) {
        if (weft_peers[weft_batch_group_peer(party, rank)].locality == WEFT_HOST)
            WEFT_PUSH(party->mates, (weft_mate){.rank = rank});
    }
}

void weft_load_share(weft_batch_group *party, const weft_pattern *pattern) {
    double own[2] = {weft_portions_bytes(&pattern->sends), weft_portions_bytes(&pattern->receives)};
    if (!differs(own[SENT], party->own[SENT]) && !differs(own[RECEIVED], party->own[RECEIVED]))
        return;
    memcpy(party->own, own, sizeof own);
    for (size_t i = 0; i < party->mates.count; i++)
        weft_memo_send(party, party->mates.items[i].rank, WEFT_MEMO_SHARE,
                       (weft_memo){.bytes = sizeof own}, own);
}

void weft_hear_share(weft_batch_group *party, const weft_memo *memo) {
    if (memo->bytes != sizeof party->own)
        return;
    party->shared[SENT] = party->shared[RECEIVED] = 0;
    for (size_t i = 0; i < party->mates.count; i++) {
        weft_mate *mate = &party->mates.items[i];
        if (mate->rank == memo->rank)
            memcpy(mate->bytes, memo + 1, sizeof mate->bytes);
        party->shared[SENT] += mate->bytes[SENT];
        party->shared[RECEIVED] += mate->bytes[RECEIVED];
    }
    mark_stale(party);
}
