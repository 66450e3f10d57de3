#include "control/record.h"

pthread_mutex_t weft_records_lock = PTHREAD_MUTEX_INITIALIZER;
weft_list weft_channel_records = WEFT_LIST_EMPTY(weft_channel_records);
weft_list weft_comm_records = WEFT_LIST_EMPTY(weft_comm_records);
weft_shown weft_process_shown;

const weft_slot *const weft_stack_slots[3] = {&weft_transport_slot, &weft_reliability_slot,
                                              &weft_flow_slot};

const weft_table *weft_shown_get(const weft_shown *shown, const weft_slot *slot) {
    for (int i = 0; i < shown->count; i++) {
        if (shown->entries[i].slot == slot)
            return &shown->entries[i].table;
    }
    return NULL;
}

void weft_shown_put(weft_shown *shown, const weft_slot *slot, weft_table *table) {
    weft_table *place = (weft_table *)weft_shown_get(shown, slot);
    pthread_mutex_lock(&weft_records_lock);
    if (!place) {
        shown->entries = weft_resize(shown->entries, shown->count + 1, sizeof *shown->entries);
        shown->entries[shown->count] = (struct weft_shown_entry){.slot = slot};
        place = &shown->entries[shown->count++].table;
    }
    weft_table old = *place;
    *place = *table;
    *table = old;
    pthread_mutex_unlock(&weft_records_lock);
}

static void clear_shown(weft_shown *shown) {
    for (int i = 0; i < shown->count; i++)
        weft_table_clear(&shown->entries[i].table);
    free(shown->entries);
    *shown = (weft_shown){0};
}

const weft_choice *weft_table_first(const weft_table *table, size_t bytes, unsigned provided) {
    unsigned lacking = (WEFT_SAME_HOST | WEFT_SAME_PROCESS) & ~provided;
    for (int i = 0; table && i < table->count; i++) {
        const weft_choice *choice = &table->choices[i];
        if (weft_choice_covers(choice, bytes) && !(choice->module->needs & lacking))
            return choice;
    }
    return NULL;
}

static void enlist(weft_list *list, weft_list *member) {
    pthread_mutex_lock(&weft_records_lock);
    weft_list_append(list, member);
    pthread_mutex_unlock(&weft_records_lock);
}

weft_channel_record *weft_channel_record_of(weft_channel *channel) {
    if (channel->control)
        return channel->control;
    weft_channel_record *record = weft_alloc_zero(1, sizeof *record);
    record->channel = channel;
    record->peer = channel->peer;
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
    record->size = comm->size;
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
    weft_list_each (node, &weft_comm_records)
        weft_comm_record_free(weft_comm_record_at(node));
    weft_list_each (node, &weft_channel_records) {
        weft_channel_record *record = weft_channel_record_at(node);
        record->channel->control = NULL;
        clear_shown(&record->shown);
        free(record->observer);
        free(record);
    }
    weft_list_init(&weft_channel_records);
    clear_shown(&weft_process_shown);
}
