#include "control/choice/steer.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/list.h"
#include "control/choice/finding.h"
#include "control/choice/override.h"
#include "control/choice/record.h"
#include "control/policy/reason.h"
#include "control/policy/rule.h"
#include "engine/channel/channel.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/coll/batch.h"
#include "engine/coll/collective.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/engine.h"
#include "engine/peer/comm.h"
#include "engine/peer/peer.h"
#include "engine/peer/remote_job.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"

uint64_t weft_channel_switches, weft_collective_switches;
void (*weft_on_channel_switch)(const weft_channel *channel);
void (*weft_on_collective_switch)(const weft_comm *comm, const weft_slot *slot);

static int switching_channels, switching_collectives;

// Modules that bypass the channel follow the transport.
static weft_slot_set with_dependents(weft_slot_set slots) {
    if (slots & weft_transport_slot.bit)
        slots |=
            weft_slots_seeing(WEFT_FACT_TRANSPORT) | weft_slots_seeing(WEFT_FACT_LOCAL_TRANSPORT);
    return slots;
}

bool weft_switches_done(weft_slot_set slots) {
    slots = with_dependents(slots);
    return !(switching_channels && slots & weft_slots_of(WEFT_OF_CHANNEL)) &&
           !(switching_collectives && slots & weft_slots_of(WEFT_OF_COMMUNICATOR));
}

// The slots whose live choice may differ from the one that the job started with.
static weft_slot_set live_slots(const weft_comm_record *comm) {
    const weft_labels *labels = &weft_steering.labels;
    weft_slot_set slots = weft_steering.rules.automatic | weft_slots_seeing(WEFT_FACT_COMMUNICATOR);
    for (int fact = 0; fact < WEFT_OBSERVATIONS; fact++)
        slots |= weft_slots_seeing(fact);
    // A channel's first link is chosen by its locality alone.
    slots |= weft_slots_seeing(WEFT_FACT_LEVEL) & weft_slots_of(WEFT_OF_CHANNEL);
    for (const weft_change *change = weft_changes; change; change = change->older)
        slots |= change->slots;
    if (*labels->phase || (comm && *comm->labels.phase))
        slots |= weft_slots_seeing(WEFT_FACT_PHASE);
    if (labels->class != weft_steering.first_class || (comm && comm->labels.class))
        slots |= weft_slots_seeing(WEFT_FACT_CLASS);
    return with_dependents(slots);
}

// Channels.

static weft_situation situation_of(const weft_channel *channel) {
    return (weft_situation){.locality = weft_peers[channel->peer].locality, .channel = channel};
}

static const weft_module *layer_of(const weft_stack *stack, int layer) {
    const void *layers[] = {stack->transport, stack->reliability, stack->flow};
    return layers[layer];
}

// The rule that names a module in use: a live one, or else one that the job started with.
static const char *reason_for(const weft_slot *slot, const weft_module *module,
                              const weft_situation *situation) {
    for (int live = 1; live >= 0; live--) {
        WEFT_SCOPED_TABLE table = weft_choose_raw(slot, situation, live);
        for (int i = 0; i < table.count; i++) {
            if (table.choices[i].module == module)
                return table.choices[i].reason;
        }
    }
    return weft_reason_fixed(slot == &weft_reliability_slot ? WEFT_BY_TRANSPORT : WEFT_BY_ORDER);
}

static void show_stack(weft_channel_record *record) {
    weft_situation situation = situation_of(record->channel);
    weft_shown_copy(&record->locality, &situation.locality, sizeof record->locality);
    weft_layer stack[3], before[3];
    for (int i = 0; i < 3; i++) {
        const weft_module *module = layer_of(&record->channel->stack, i);
        const char *reason = weft_reason_hold(reason_for(weft_stack_slots[i], module, &situation));
        stack[i] = (weft_layer){module, reason};
        before[i] = record->stack[i];
    }
    weft_shown_copy(record->stack, stack, sizeof stack);
    for (int i = 0; i < 3; i++)
        weft_reason_release(before[i].reason);
}

static void switch_channel(weft_channel_record *record);

static void channel_switched(weft_request *request) {
    weft_channel_record *record = request->owner;
    int error = weft_request_take_error(request);
    weft_request_release(request);
    if (!weft_steering.running)
        return;
    if (error)
        weft_note_refusal(weft_fail(error, "the channel to rank %d: %s", record->channel->peer,
                                    weft_error_text()));
    weft_channel_switches += !error;
    if (!error && weft_on_channel_switch)
        weft_on_channel_switch(record->channel);
    record->pending = false;
    switching_channels--;
    switch_channel(record);
}

static void switch_channel(weft_channel_record *record) {
    if (!record->stale || record->pending)
        return;
    switching_channels--;
    record->stale = false;
    weft_situation situation = situation_of(record->channel);
    weft_stack stack;
    int error = weft_stack_choose(&situation, &stack);
    if (error) {
        weft_note_refusal(error);
    } else if (!memcmp(&stack, &record->channel->stack, sizeof stack)) {
        show_stack(record);
    } else {
        record->pending = true;
        switching_channels++;
        weft_request_then(weft_channel_switch(record->channel, &stack), channel_switched, record);
    }
}

static void mark_stale(weft_channel_record *record) {
    switching_channels += !record->stale;
    record->stale = true;
}

static bool switch_new_channels(void) {
    weft_poller_remove(switch_new_channels);
    weft_list_each_of (weft_channel_record, record, &weft_channel_records, member)
        switch_channel(record);
    return true;
}

// The chooser is about to fill the channel's tables, as it does for each new link. A first link is
// still being installed, so its switch has to wait for the next turn of progress.
static void note_link(weft_channel *channel) {
    weft_channel_record *record = weft_channel_record_of(channel);
    // A channel that was connecting may have been taken for remote until now.
    bool is_nearer =
        record->locality == WEFT_REMOTE && weft_peers[channel->peer].locality == WEFT_SWITCH;
    bool first = !record->stack[0].module || is_nearer;
    bool same = !first;
    for (int i = 0; i < 3; i++)
        same &= record->stack[i].module == layer_of(&channel->stack, i);
    if (same)
        return;
    show_stack(record);
    if (first && weft_channel_is_steered(record->channel) &&
        live_slots(NULL) & weft_slots_of(WEFT_OF_CHANNEL)) {
        mark_stale(record);
        weft_poller_add(switch_new_channels);
    }
}

void weft_refresh_channel(weft_channel_record *record, weft_slot_set slots) {
    if (slots & weft_slots_of(WEFT_OF_MESSAGE))
        weft_channel_choose(record->channel);
    if (!(slots & weft_slots_of(WEFT_OF_CHANNEL)) || !weft_channel_is_steered(record->channel))
        return;
    mark_stale(record);
    switch_channel(record);
}

// Communicators.

static bool same_choices(const weft_table *real, const weft_table *raw) {
    WEFT_SCOPED_TABLE other = weft_table_real(raw);
    bool same = real->count == other.count;
    for (int i = 0; same && i < real->count; i++) {
        const weft_choice *x = &real->choices[i], *y = &other.choices[i];
        same = x->module == y->module && x->least == y->least && x->most == y->most;
    }
    return same;
}

typedef struct {
    const weft_slot *slot;
    weft_table raw; // holds its reasons
} proposal;

// The request holds its communicator, whose record is gone if the program has freed it.
static void collective_switched(weft_request *request) {
    proposal *made = request->owner;
    weft_comm_record *record = request->comm->control;
    int error = weft_request_take_error(request);
    switching_collectives--;
    if (record && error)
        weft_note_refusal(weft_fail(error, "%s: %s", made->slot->name, weft_error_text()));
    else if (record)
        weft_shown_put(&record->shown, made->slot, &made->raw);
    weft_collective_switches += !error;
    if (!error && weft_on_collective_switch)
        weft_on_collective_switch(request->comm, made->slot);
    if (record) {
        record->pending &= ~made->slot->bit;
        weft_refresh_comm(record, 0);
    }
    weft_table_release(&made->raw);
    free(made);
    weft_request_release(request);
}

static void switch_collective(weft_comm_record *record, weft_collective kind) {
    const weft_slot *slot = &weft_collective_slots[kind];
    weft_situation situation = {.locality = record->locality, .comm = record->comm};
    if (!weft_shown_get(&record->shown, slot)) {
        WEFT_SCOPED_TABLE first = weft_choose_raw(slot, &situation, false);
        weft_shown_put(&record->shown, slot, &first);
    }
    WEFT_SCOPED_TABLE raw = weft_choose_raw(slot, &situation, true);
    WEFT_SCOPED_TABLE table = weft_table_real(&raw);
    record->comm->watched |= weft_table_has_auto(&raw);
    if (same_choices(&table, weft_shown_get(&record->shown, slot))) {
        weft_shown_put(&record->shown, slot, &raw);
        return;
    }
    for (int i = 0; i < slot->count; i++)
        weft_table_add(&table, (weft_choice){.most = SIZE_MAX, .module = slot->modules[i]});
    proposal *made = WEFT_NEW(proposal, 1);
    *made = (proposal){slot, weft_table_hold(&raw)};
    record->pending |= slot->bit;
    switching_collectives++;
    weft_request_then(weft_collective_propose(record->comm, kind, &table), collective_switched,
                      made);
}

void weft_refresh_comm(weft_comm_record *record, weft_slot_set slots) {
    if (!weft_steering.running || !record->leads || record->comm->size == 1)
        return;
    record->stale |= slots & weft_slots_of(WEFT_OF_COMMUNICATOR);
    // One that is still being made, without blocking, is looked at again in its first collective.
    if (record->comm->unfinished) {
        record->comm->watched |= record->stale != 0;
        return;
    }
    while (record->stale & ~record->pending) {
        weft_slot_set due = record->stale & ~record->pending;
        const weft_slot *slot = weft_slots[__builtin_ctzll(due)];
        int kind = weft_slot_collective(slot);
        record->stale &= ~slot->bit;
        if (kind >= 0)
            switch_collective(record, kind);
        else // only to show it: ranks need not agree on `batch`
            weft_choose(&weft_batch_slot, &(weft_situation){.comm = record->comm}, 0);
    }
}

void weft_steer_comm(weft_comm *comm) {
    weft_comm_record *record = weft_comm_record_of(comm);
    bool renamed = strcmp(record->name, comm->name);
    weft_shown_copy(record->name, comm->name, sizeof record->name);
    weft_batch_driver->forget_choices();
    if (record->leads)
        weft_refresh_comm(record, live_slots(record));
    if (renamed && weft_steering.by_comm)
        weft_refresh(weft_slots_of(WEFT_OF_MESSAGE));
}

void weft_steer_forget(weft_comm *comm) {
    weft_comm_record *record = comm->control;
    if (!record)
        return;
    weft_slot_set slots = weft_changes_drop(record) & ~weft_slots_of(WEFT_OF_COMMUNICATOR);
    if (weft_steering.by_comm) {
        slots |= weft_slots_of(WEFT_OF_MESSAGE);
        weft_list_each_of (weft_channel_record, record, &weft_channel_records, member)
            record->latest = NULL;
    }
    weft_comm_record_free(record);
    weft_refresh(slots);
}

// The engine's chooser.

// Decides which of a channel's messages control has to see before they are sent.
static void plan_watching(weft_channel *channel) {
    const weft_channel_record *record = channel->control;
    bool sampled = record->wanted & 1u << WEFT_FACT_COMPRESSIBILITY ||
                   weft_table_has_auto(weft_shown_get(&record->shown, &weft_protocol_slot)) ||
                   weft_table_has_auto(weft_shown_get(&record->shown, &weft_filter_slot));
    channel->watched = weft_steering.by_comm || sampled;
    channel->unwatched = weft_steering.by_comm ? 0 : WEFT_LEAST_WATCHED;
}

static weft_choice default_batch_choice(void) {
    static const weft_fixed_reason reasons[] = {[WEFT_BATCH_BY_SETTINGS] = WEFT_BY_BATCH_SETTINGS,
                                                [WEFT_BATCH_NO_LOSSES] = WEFT_BY_NO_LOSSES,
                                                [WEFT_BATCH_LOSSES] = WEFT_BY_LOSSES};
    weft_batch_default_choice choice = weft_batch_driver->default_choice();
    return (weft_choice){.most = SIZE_MAX,
                         .module = choice.module,
                         .reason = weft_reason_fixed(reasons[choice.cause])};
}

void weft_choose_by_rules(const weft_slot *slot, const weft_situation *situation,
                          weft_table *table) {
    weft_scope scope = weft_slot_scope(slot);
    weft_channel *channel = (weft_channel *)situation->channel;
    if (scope == WEFT_OF_MESSAGE && channel && channel != &weft_any_channel)
        note_link(channel);

    bool live = weft_slot_collective(slot) < 0 && (scope != WEFT_OF_CHANNEL || channel);
    WEFT_SCOPED_TABLE raw = weft_choose_raw(slot, situation, live);
    *table = weft_table_real(&raw);

    weft_comm_record *comm = situation->comm ? situation->comm->control : NULL;
    if (scope == WEFT_OF_MESSAGE && channel && channel->control) {
        weft_shown_put(&channel->control->shown, slot, &raw);
        plan_watching(channel);
        if (slot == &weft_protocol_slot)
            weft_findings_count_sends(table, situation->locality);
    } else if (scope == WEFT_OF_PROCESS || scope == WEFT_OF_WINDOW) {
        weft_shown_put(&weft_process_shown, slot, &raw);
    } else if (comm && slot == &weft_batch_slot) {
        weft_table_add(&raw, default_batch_choice());
        weft_shown_put(&comm->shown, slot, &raw);
    } else if (comm && comm->leads && !situation->ranks && situation->locality == comm->locality &&
               !weft_shown_get(&comm->shown, slot)) {
        weft_shown_put(&comm->shown, slot, &raw);
    }
}

// Everything.

static bool messages_depend_on_comm(void) {
    weft_slot_set slots = weft_steering.rules.seeing[WEFT_FACT_COMMUNICATOR] |
                          weft_steering.rules.seeing[WEFT_FACT_RANKS];
    for (const weft_change *change = weft_changes; change; change = change->older) {
        const weft_slot_set *seeing = change->policy->seeing;
        slots |= change->comm
                     ? change->slots
                     : change->slots & (seeing[WEFT_FACT_COMMUNICATOR] | seeing[WEFT_FACT_RANKS]);
    }
    weft_list_each_of (weft_comm_record, record, &weft_comm_records, member) {
        const weft_labels *labels = &record->labels;
        slots |= (*labels->phase ? weft_slots_seeing(WEFT_FACT_PHASE) : 0) |
                 (labels->class ? weft_slots_seeing(WEFT_FACT_CLASS) : 0);
    }
    return slots & weft_slots_of(WEFT_OF_MESSAGE);
}

// A channel to a mover has no link to switch, but sends still go by its tables, which may name the
// counter of a trial that is over.
static void refresh_parked_channel(weft_channel *channel, weft_slot_set slots) {
    bool has_tables = channel->pause && channel->stack.transport;
    if (has_tables && slots & weft_slots_of(WEFT_OF_MESSAGE))
        weft_channel_choose(channel);
}

static void refresh_channels(weft_slot_set slots) {
    if (slots & weft_slots_of(WEFT_OF_MESSAGE))
        weft_steering.by_comm = messages_depend_on_comm();
    // An observation ends unless a rule asks for it again.
    unsigned unaffected = 0;
    for (int fact = 0; fact < WEFT_OBSERVATIONS; fact++) {
        weft_slot_set seeing = weft_slots_seeing(fact) & ~weft_slots_of(WEFT_OF_PROCESS);
        unaffected |= (unsigned)!!(seeing & ~slots) << fact;
    }
    weft_list_each_of (weft_channel, channel, &weft_channels, member) {
        // One that has only received will soon answer an offer, so it has to be switched too.
        if (!channel->links && weft_channel_is_steered(channel) &&
            slots & weft_slots_of(WEFT_OF_CHANNEL))
            weft_channel_connect(channel);
        if (!channel->links && !weft_channel_is_connecting(channel)) {
            refresh_parked_channel(channel, slots);
            continue;
        }
        if (!weft_steering.by_comm)
            channel->control->latest = NULL;
        channel->control->wanted &= unaffected;
        weft_refresh_channel(channel->control, slots);
    }
}

void weft_refresh(weft_slot_set slots) {
    if (!weft_steering.running || !slots)
        return;
    slots = with_dependents(slots);
    weft_batch_driver->forget_choices();
    if (slots & weft_slots_of(WEFT_OF_PROCESS))
        weft_engine_choose();
    if (slots & weft_slots_of(WEFT_OF_MESSAGE | WEFT_OF_CHANNEL))
        refresh_channels(slots);
    if (slots & weft_slots_of(WEFT_OF_WINDOW)) {
        weft_list_each_of (weft_window, window, &weft_windows, member)
            weft_window_choose(window);
    }
    if (slots & weft_slots_of(WEFT_OF_COMMUNICATOR)) {
        weft_list_each_of (weft_comm_record, record, &weft_comm_records, member)
            weft_refresh_comm(record, slots);
    }
}

void weft_steer_relocate(void) {
    pthread_mutex_lock(&weft_records_lock);
    weft_list_each_of (weft_comm_record, record, &weft_comm_records, member)
        record->locality = weft_comm_locality(record->comm);
    pthread_mutex_unlock(&weft_records_lock);
    weft_trial_interrupt();
    weft_refresh(WEFT_ALL_SLOTS);
}

void weft_steer_start(void) {
    weft_steering.running = true;
    weft_batch_driver->forget_choices();
    weft_steering.by_comm = messages_depend_on_comm();
}
