// The load on adapters, by which a rank paces its sends while it has no plan. A rank tells those
// that send to it how long its adapter needs. It speaks only when that has changed, so a batch that
// repeats costs no control messages.
//
// Ranks of one host share an adapter, and add their loads together in a collective. They form a
// tree, in which each tells each neighbour the sum on its own side of their edge. In a batch of
// sends they do not add up, since a rank that has stopped making those would never say so.

#include <math.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "engine/channel/channel.h"
#include "engine/channel/stack.h"
#include "engine/coll/batch.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"
#include "engine/peer/peer.h"
#include "engine/peer/site.h"
#include "engine/peer/tree.h"
#include "modules/batch/meter.h"
#include "modules/batch/state.h"

// Links between switches cannot be seen, but their losses can. A loss costs far more than going too
// slowly does, so caution rises quickly and fades over hundreds of batches.
static const double CAUTION_ADDED = 0.15, CAUTION_KEPT = 0.998, MOST_CAUTION = 1;

typedef struct weft_host_neighbour {
    int rank;
    bool has_spoken;
    weft_adapter_bytes heard, told;
} neighbour;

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
    if (!known)
        known = &loads->entries[loads->next++ % WEFT_LOADS];
    *known = load;
}

void weft_load_tell(weft_batch_group *group, const weft_portions *receives) {
    double total = weft_portions_bytes(receives);
    double seconds = (total + group->others.received) / weft_site.bandwidth;
    for (size_t i = 0; i < receives->count; i++) {
        struct weft_load load = {receives->items[i].bytes, seconds, total};
        int rank = (int)receives->items[i].rank;
        weft_loads *told = &weft_partner_in(group, rank)->told;
        const struct weft_load *known = find_load(told, load.bytes);
        bool is_news = !known || differs(known->seconds, seconds) || differs(known->total, total);
        if (load.bytes <= weft_large_bytes / 2 || !is_news)
            continue;
        keep_load(told, load);
        weft_batch_message header = {.kind = WEFT_BATCH_LOAD, .bytes = sizeof load};
        weft_batch_send(group, rank, header, &load);
    }
}

double weft_load_seconds(const weft_batch_group *group, const weft_portion *send, double total,
                         bool *heard) {
    const struct weft_load *known =
        find_load(&weft_partner_in(group, send->rank)->heard, send->bytes);
    *heard = known;
    double margin = (1 + weft_site.headroom) * (1 + group->latest->caution);
    if (group->latest->module == &weft_batch_learned)
        return margin * fmax(total, known ? known->total : 0) / weft_site.bandwidth;
    double sending = (total + group->others.sent) / weft_site.bandwidth;
    return margin * fmax(sending, known ? known->seconds : 0);
}

void weft_load_learn(const weft_batch_group *group, weft_pattern *pattern, bool over) {
    double packets = 0, lost = 0;
    for (size_t i = 0; i < pattern->sends.count && !pattern->course.count; i++) {
        weft_partner *partner = weft_partner_in(group, pattern->sends.items[i].rank);
        weft_link *link = partner->meter.channel->link;
        weft_link_counts counts = link && link->count ? link->count(link) : (weft_link_counts){0};
        packets += WEFT_MAX((int32_t)(counts.packets - partner->packets), 0);
        lost += WEFT_MAX((int32_t)(counts.lost - partner->lost), 0);
        partner->packets = counts.packets;
        partner->lost = counts.lost;
    }
    if (over && pattern->module == &weft_batch_learned)
        weft_learner_judges_batch(group, lost / fmax(packets, 1));
    else if (over)
        pattern->caution = lost > 0 ? fmin(pattern->caution + CAUTION_ADDED, MOST_CAUTION)
                                    : pattern->caution * CAUTION_KEPT;
}

static void mark_stale(weft_batch_group *group) {
    group->stale = true;
    weft_poller_add(weft_patterns_review);
}

void weft_hear_load(weft_batch_group *group, const weft_batch_message *message) {
    if (message->bytes != sizeof(struct weft_load))
        return;
    keep_load(&weft_partner_in(group, message->source)->heard,
              *(const struct weft_load *)(message + 1));
    mark_stale(group);
}

void weft_load_reset(weft_batch_group *group) {
    group->neighbours.count = 0;
    group->own = group->others = (weft_adapter_bytes){0};
    if (!group->comm || weft_host.ranks == 1)
        return;
    WEFT_SCOPED int *local_ranks = WEFT_NEW(int, group->comm->size);
    int count = 0, own_index = 0;
    for (int rank = 0; rank < group->comm->size; rank++) {
        if (rank == group->comm->rank)
            own_index = count;
        if (!weft_is_remote(weft_batch_group_peer(group, rank)))
            local_ranks[count++] = rank;
    }
    weft_tree tree = weft_tree_of(own_index, 0, count, WEFT_BINOMIAL);
    if (own_index)
        WEFT_PUSH(group->neighbours, (neighbour){.rank = local_ranks[tree.parent]});
    weft_tree_each_child (distance, tree, WEFT_BINOMIAL)
        WEFT_PUSH(group->neighbours, (neighbour){.rank = local_ranks[own_index + distance]});
}

// What has been heard from all neighbours but `except`, which may be NULL.
static weft_adapter_bytes sum_heard(const weft_batch_group *group, const neighbour *except) {
    weft_adapter_bytes sum = {0};
    for (size_t i = 0; i < group->neighbours.count; i++) {
        const neighbour *each = &group->neighbours.items[i];
        if (each == except)
            continue;
        sum.sent += each->heard.sent;
        sum.received += each->heard.received;
    }
    return sum;
}

static void tell_neighbours(weft_batch_group *group) {
    for (size_t i = 0; i < group->neighbours.count; i++) {
        neighbour *each = &group->neighbours.items[i];
        weft_adapter_bytes side = sum_heard(group, each);
        side.sent += group->own.sent;
        side.received += group->own.received;
        if (!differs(side.sent, each->told.sent) && !differs(side.received, each->told.received))
            continue;
        each->told = side;
        weft_batch_message header = {.kind = WEFT_BATCH_SHARE, .bytes = sizeof side};
        weft_batch_send(group, each->rank, header, &side);
    }
}

void weft_load_share(weft_batch_group *group, const weft_pattern *pattern) {
    group->own.sent = weft_portions_bytes(&pattern->sends);
    group->own.received = weft_portions_bytes(&pattern->receives);
    tell_neighbours(group);
}

void weft_hear_share(weft_batch_group *group, const weft_batch_message *message) {
    if (message->bytes != sizeof(weft_adapter_bytes))
        return;
    for (size_t i = 0; i < group->neighbours.count; i++) {
        neighbour *each = &group->neighbours.items[i];
        if (each->rank != message->source)
            continue;
        // It dropped whatever it was told before it had made the communicator.
        if (!each->has_spoken)
            each->told = (weft_adapter_bytes){0};
        each->has_spoken = true;
        each->heard = *(const weft_adapter_bytes *)(message + 1);
    }
    group->others = sum_heard(group, NULL);
    tell_neighbours(group);
    mark_stale(group);
}
