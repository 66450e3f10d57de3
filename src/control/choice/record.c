#include "control/choice/record.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/stack.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"

pthread_mutex_t weft_records_lock = PTHREAD_MUTEX_INITIALIZER;
weft_list weft_channel_records = WEFT_LIST_EMPTY(weft_channel_records);
weft_list weft_comm_records = WEFT_LIST_EMPTY(weft_comm_records);
weft_shown weft_process_shown;
weft_refusal_log weft_refusals;

const weft_slot *const weft_stack_slots[3] = {&weft_transport_slot, &weft_reliability_slot,
                                              &weft_flow_slot};

void weft_shown_copy(void *shown, const void *value, size_t bytes) {
    WEFT_HOLD(&weft_records_lock);
    memcpy(shown, value, bytes);
}

__attribute__((no_sanitize("thread"))) uint64_t weft_glance_at(const uint64_t *counter) {
    return *(const volatile uint64_t *)counter;
}

weft_table weft_table_real(const weft_table *raw) {
    weft_table real = {0};
    for (int i = 0; i < raw->count; i++) {
        if (raw->choices[i].module != &weft_auto)
            weft_table_add(&real, raw->choices[i]);
    }
    return real;
}

unsigned weft_locality_lacks(weft_locality locality) {
    return (WEFT_SAME_HOST | WEFT_SAME_PROCESS | WEFT_STATIONARY) &
           ~weft_locality_provides(locality);
}

const weft_choice *weft_table_first(const weft_table *table, size_t bytes, weft_locality locality) {
    unsigned lacking = weft_locality_lacks(locality);
    for (int i = 0; table && i < table->count; i++) {
        const weft_choice *choice = &table->choices[i];
        if (weft_choice_covers(choice, bytes) && !(choice->module->needs & lacking))
            return choice;
    }
    return NULL;
}

weft_choice weft_table_offer(const weft_slot *slot, const weft_table *raw, size_t bytes,
                             weft_locality locality) {
    WEFT_SCOPED_TABLE real = weft_table_real(raw);
    const weft_choice *first = weft_table_first(&real, bytes, locality);
    return first ? *first : (weft_choice){.module = slot->modules[0]};
}

const weft_table *weft_shown_get(const weft_shown *shown, const weft_slot *slot) {
    for (size_t i = 0; i < shown->count; i++) {
        if (shown->items[i].slot == slot)
            return &shown->items[i].table;
    }
    return NULL;
}

weft_table weft_table_hold(const weft_table *raw) {
    weft_table held = {0};
    for (int i = 0; i < raw->count; i++) {
        weft_reason_hold(raw->choices[i].reason);
        weft_table_add(&held, raw->choices[i]);
    }
    return held;
}

void weft_table_release(weft_table *held) {
    for (int i = 0; i < held->count; i++)
        weft_reason_release(held->choices[i].reason);
    weft_table_clear(held);
}

void weft_shown_put(weft_shown *shown, const weft_slot *slot, const weft_table *raw) {
    weft_table fresh = weft_table_hold(raw);
    weft_table_share(&fresh);
    weft_table *place = (weft_table *)weft_shown_get(shown, slot);
    WEFT_HOLD(&weft_records_lock);
    if (place) {
        weft_table_release(place);
        *place = fresh;
    } else {
        // There is one of these for each peer, so it keeps no room to spare.
        shown->room = shown->count + 1;
        shown->items = weft_resize(shown->items, shown->room, sizeof *shown->items);
        WEFT_PUSH(*shown, (weft_shown_table){slot, fresh});
    }
}

static void clear_shown(weft_shown *shown) {
    for (size_t i = 0; i < shown->count; i++)
        weft_table_release(&shown->items[i].table);
    free(shown->items);
    *shown = (weft_shown){0};
}

static void enlist(weft_list *list, weft_list *member) {
    WEFT_HOLD(&weft_records_lock);
    weft_list_append(list, member);
}

static void free_channel_record(weft_channel *channel) {
    weft_channel_record *record = channel->control;
    pthread_mutex_lock(&weft_records_lock);
    weft_list_remove(&record->member);
    pthread_mutex_unlock(&weft_records_lock);
    channel->control = NULL;
    channel->release_control = NULL;
    for (int i = 0; i < 3; i++)
        weft_reason_release(record->stack[i].reason);
    clear_shown(&record->shown);
    free(record);
}

weft_channel_record *weft_channel_record_of(weft_channel *channel) {
    if (channel->control)
        return channel->control;
    weft_channel_record *record = weft_alloc_zero(1, sizeof *record);
    record->channel = channel;
    channel->release_control = free_channel_record;
    for (int i = 0; i < WEFT_OBSERVATIONS; i++)
        record->observations[i].value = NAN;
    enlist(&weft_channel_records, &record->member);
    return channel->control = record;
}

weft_comm_record *weft_comm_record_of(weft_comm *comm) {
    if (comm->control)
        return comm->control;
    weft_comm_record *record = weft_alloc_zero(1, sizeof *record);
    record->comm = comm;
    record->leads = !comm->rank && !comm->local;
    if (record->leads)
        record->locality = weft_comm_locality(comm);
    memcpy(record->name, comm->name, sizeof record->name);
    enlist(&weft_comm_records, &record->member);
    return comm->control = record;
}

void weft_comm_record_free(weft_comm_record *record) {
    pthread_mutex_lock(&weft_records_lock);
    weft_list_remove(&record->member);
    pthread_mutex_unlock(&weft_records_lock);
    record->comm->control = NULL;
    record->comm->watched = false;
    clear_shown(&record->shown);
    free(record);
}

void weft_records_free(void) {
    weft_list_each_of (weft_comm_record, record, &weft_comm_records, member)
        weft_comm_record_free(record);
    weft_list_each_of (weft_channel_record, record, &weft_channel_records, member)
        free_channel_record(record->channel);
    clear_shown(&weft_process_shown);
}

void weft_note_refusal(int kind) {
    WEFT_HOLD(&weft_records_lock);
    weft_refusals.count++;
    weft_refusals.kind = kind;
    snprintf(weft_refusals.text, sizeof weft_refusals.text, "%s", weft_error_text());
}

int weft_refused_since(uint64_t before) {
    return weft_refusals.count == before ? WEFT_OK
                                         : weft_fail(weft_refusals.kind, "%s", weft_refusals.text);
}
