// The state that is kept for each peer and communicator, and its beginning and end.
#include "modules/batch/state.h"

#include "engine/channel/channel.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"

bool weft_batching;
weft_batch_counts weft_batch_counters;
weft_batch_group weft_steps;
weft_list weft_parties = WEFT_LIST_EMPTY(weft_parties);

static WEFT_ARRAY(weft_partner *) partners; // by peer
static unsigned generation = 1;

weft_partner *weft_partner_of(int peer) {
    while (partners.count <= (size_t)peer)
        WEFT_PUSH(partners, NULL);
    if (!partners.items[peer]) {
        partners.items[peer] = WEFT_NEW(weft_partner, 1);
        weft_meter_init(&partners.items[peer]->meter, weft_channel_to(peer));
    }
    return partners.items[peer];
}

static void clear_party(weft_batch_group *party) {
    for (weft_pattern *each = party->patterns; each < party->patterns + WEFT_PATTERNS; each++) {
        free(each->sends.items);
        free(each->receives.items);
        free(each->course.items);
    }
    free(party->mates.items);
    weft_table_clear(&party->table);
    weft_census_clear(party);
    weft_list_remove(&party->member);
}

static void release_batches(weft_comm *comm) {
    clear_party(comm->batches);
    free(comm->batches);
}

weft_batch_group *weft_batch_group_of(weft_comm *comm) {
    if (!comm->batches) {
        comm->batches = WEFT_NEW(weft_batch_group, 1);
        comm->batches->comm = comm;
        comm->release_batches = release_batches;
        weft_list_append(&weft_parties, &comm->batches->member);
        weft_load_reset(comm->batches);
    }
    return comm->batches;
}

const weft_batcher *weft_batcher_for(weft_comm *comm, size_t bytes, bool by_default) {
    weft_table *table = &weft_batch_group_of(comm)->table;
    if (comm->batches->generation != generation) {
        comm->batches->generation = generation;
        weft_table_clear(table);
        weft_hooks.choose(&weft_batch_slot, &(weft_situation){WEFT_REMOTE, .comm = comm}, table);
    }
    for (int i = 0; i < table->count; i++) {
        if (weft_choice_covers(&table->choices[i], bytes))
            return (const weft_batcher *)table->choices[i].module;
    }
    return by_default ? (const weft_batcher *)weft_batch_default() : &weft_batch_none;
}

void weft_batches_choose(void) {
    generation++;
}

static bool is_first_on_host(void) {
    int peer = 0;
    while (weft_is_remote(peer))
        peer++;
    return peer == weft_self.boot.rank;
}

int weft_batches_start(const char **warning) {
    static char text[sizeof weft_self.host + 80];
    *warning = NULL;
    if (weft_host.ranks == weft_self.boot.size)
        return WEFT_OK;
    WEFT_TRY(weft_meters_start());
    weft_site_measure();
    if (!weft_batching)
        weft_list_append(&weft_parties, &weft_steps.member);
    weft_batching = true;
    weft_large_bytes = 2 * weft_site.chunk;
    weft_large_watcher = weft_step_watch;
    if (weft_site.mapped && weft_site.host < 0 && is_first_on_host()) {
        snprintf(text, sizeof text, "WEFT_FABRIC has no host '%s', so plans leave out its messages",
                 weft_self.host);
        *warning = text;
    }
    return WEFT_OK;
}

int weft_batches_relocate(void) {
    weft_list_each_of (weft_batch_group, party, &weft_parties, member) {
        weft_load_reset(party);
        for (int i = 0; i < WEFT_PATTERNS; i++)
            party->patterns[i].doubted = true;
    }
    // Even if all ranks are now on one host, meters must let out what they hold.
    if (weft_batching)
        weft_site_measure();
    weft_meters_relocate();
    // What is held for a peer that has come to this host need wait no longer.
    for (size_t peer = 0; peer < partners.count; peer++) {
        weft_partner *partner = partners.items[peer];
        if (partner && partner->meter.channel->gate && !weft_is_remote((int)peer)) {
            partner->pattern = NULL;
            weft_meter_set(&partner->meter, &(weft_leg){0}, 1);
        }
    }
    const char *warning;
    return weft_batches_start(&warning);
}

void weft_batches_stop(void) {
    if (!weft_batching)
        return;
    weft_batching = false;
    for (size_t peer = 0; peer < partners.count; peer++) {
        weft_partner *partner = partners.items[peer];
        if (!partner)
            continue;
        weft_meter_clear(&partner->meter);
        free(partner->gathering.items);
        free(partner);
    }
    free(partners.items);
    clear_party(&weft_steps);
    weft_steps_stop();
    weft_meters_stop();
    weft_site_forget();
}
