// The driver's start and end, and what it keeps for each peer and communicator.
#include "modules/batch/state.h"

#include <stdlib.h>

#include "modules/batch/driver.h"

#include "base/array.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "modules/batch/delivery.h"

weft_batch_group weft_job_batch_group;
weft_list weft_batch_groups = WEFT_LIST_EMPTY(weft_batch_groups);

static WEFT_ARRAY(weft_partner *) partners; // by peer
static unsigned generation = 1;

static void free_partner(weft_partner *partner) {
    weft_meter_clear(&partner->meter);
    free(partner->arriving.items);
    free(partner);
}

static void release_partner(weft_channel *channel) {
    weft_partner *partner = partners.items[channel->peer];
    weft_list_move(&partner->meter.member, NULL);
    free_partner(partner);
    partners.items[channel->peer] = NULL;
}

weft_partner *weft_partner_of(int peer) {
    while (partners.count <= (size_t)peer)
        WEFT_PUSH(partners, NULL);
    if (!partners.items[peer]) {
        partners.items[peer] = WEFT_NEW(weft_partner, 1);
        weft_meter_init(&partners.items[peer]->meter, weft_channel_to(peer));
        weft_channel_to(peer)->release_batches = release_partner;
    }
    return partners.items[peer];
}

static void clear_group(weft_batch_group *group) {
    for (weft_pattern *each = group->patterns; each < group->patterns + WEFT_PATTERNS; each++) {
        free(each->sends.items);
        free(each->receives.items);
        free(each->course.items);
    }
    free(group->neighbours.items);
    weft_table_clear(&group->table);
    weft_gathers_clear(group);
    weft_list_remove(&group->member);
}

static void release_batches(weft_comm *comm) {
    clear_group(comm->batches);
    free(comm->batches);
}

weft_batch_group *weft_batch_group_of(weft_comm *comm) {
    if (!comm->batches) {
        comm->batches = WEFT_NEW(weft_batch_group, 1);
        comm->batches->comm = comm;
        comm->release_batches = release_batches;
        weft_list_append(&weft_batch_groups, &comm->batches->member);
        weft_load_reset(comm->batches);
    }
    return comm->batches;
}

static const weft_batcher *choose_module(weft_comm *comm, size_t bytes, bool by_default) {
    weft_batch_group *group = weft_batch_group_of(comm);
    weft_table *table = &group->table;
    if (group->generation != generation) {
        group->generation = generation;
        weft_table_clear(table);
        weft_hooks.choose(&weft_batch_slot, &(weft_situation){WEFT_REMOTE, .comm = comm}, table);
    }
    for (int i = 0; i < table->count; i++) {
        const weft_batcher *module = (const weft_batcher *)table->choices[i].module;
        if (weft_choice_covers(&table->choices[i], bytes))
            return module->pace ? module : &weft_batch_none;
    }
    const weft_batcher *usual = (const weft_batcher *)weft_batch_default();
    return by_default || usual == &weft_batch_learned ? usual : &weft_batch_none;
}

// What is large for `learned` depends on a rate that it has yet to find.
const weft_batcher *weft_batcher_for(weft_comm *comm, size_t bytes, bool by_default) {
    const weft_batcher *module = choose_module(comm, bytes, by_default);
    bool learns = module == &weft_batch_learned;
    if (learns && !weft_learner_takes_batch())
        return &weft_batch_none;
    bool is_large = bytes >= 2 * weft_meter_chunk || (learns && !weft_learner_is_pacing());
    return is_large ? module : &weft_batch_none;
}

static void forget_choices(void) {
    generation++;
}

// Large sends must leave the fast path, on the channels that exist already too.
static void watch_large_sends(void) {
    weft_site_measure();
    weft_meters_suit(weft_site.bandwidth);
    bool speed_is_known = weft_site.mapped || weft_site.rated;
    weft_large_bytes = 2 * weft_meter_chunk_at(speed_is_known ? weft_site.bandwidth : 0);
    weft_large_watcher = weft_sends_watch;
    weft_list_each_of (weft_channel, channel, &weft_channels, member) {
        if (channel->link)
            weft_channel_choose(channel);
    }
}

static int start(void) {
    WEFT_TRY(weft_meters_start());
    weft_list_append(&weft_batch_groups, &weft_job_batch_group.member);
    watch_large_sends();
    return WEFT_OK;
}

static void relocate(void) {
    weft_list_each_of (weft_batch_group, group, &weft_batch_groups, member) {
        weft_load_reset(group);
        for (int i = 0; i < WEFT_PATTERNS; i++)
            group->patterns[i].doubted = true;
    }
    watch_large_sends();
    weft_learner_relocate();
    weft_meters_relocate();
    // What is held for a peer that has come to this host need wait no longer.
    for (size_t peer = 0; peer < partners.count; peer++) {
        weft_partner *partner = partners.items[peer];
        if (partner && partner->meter.channel->gate && !weft_is_remote((int)peer)) {
            partner->pattern = NULL;
            weft_meter_set(&partner->meter, &(weft_leg){0}, 1);
        }
    }
}

// The channels are gone by now.
static void stop(void) {
    for (size_t peer = 0; peer < partners.count; peer++) {
        if (partners.items[peer])
            free_partner(partners.items[peer]);
    }
    free(partners.items);
    clear_group(&weft_job_batch_group);
    weft_sends_stop();
    weft_delivery_stop();
    weft_meters_stop();
}

const weft_batch_functions weft_batch_metering = {
    .default_choice = weft_batch_default_shown,
    .start = start,
    .stop = stop,
    .relocate = relocate,
    .forget_choices = forget_choices,
    .list = weft_batch_list_collective,
    .startall_begins = weft_sends_startall_begins,
    .startall_ends = weft_sends_startall_ends,
    .waitall_finished = weft_sends_waitall_finished,
    .waitall_ends = weft_sends_waitall_ends,
};
