#include "engine/core/slot.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/base.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"

typedef struct {
    weft_table table; // whose choices are the ones below
    int users;
    weft_choice choices[];
} shared_table;

static void *shared_tables; // a search tree

weft_slot *weft_slots[WEFT_SLOTS];
int weft_slot_count;

const char *const weft_locality_names[WEFT_LOCALITIES] = {
    [WEFT_REMOTE] = "remote", [WEFT_SWITCH] = "switch", [WEFT_HOST] = "host", [WEFT_SELF] = "self"};

unsigned weft_locality_provides(weft_locality locality) {
    unsigned provided = weft_job_can_move() ? 0 : WEFT_STATIONARY;
    if (locality >= WEFT_HOST)
        provided |= WEFT_SAME_HOST;
    if (locality == WEFT_SELF)
        provided |= WEFT_SAME_PROCESS;
    return provided;
}

int weft_slot_add(weft_slot *slot, const weft_module *module) {
    if (weft_module_named(slot, module->name))
        return weft_fail(WEFT_ERR_INPUT, "the %s slot already has a module named '%s'", slot->name,
                         module->name);
    if (slot->count == WEFT_SLOT_MODULES || (!slot->count && weft_slot_count == WEFT_SLOTS))
        return weft_fail(WEFT_ERR_INPUT, "the %s slot has no room for '%s'; it holds %d modules",
                         slot->name, module->name, WEFT_SLOT_MODULES);
    if (!slot->count) {
        slot->bit = (weft_slot_set)1 << weft_slot_count;
        weft_slots[weft_slot_count++] = slot;
    }
    slot->modules[slot->count] = module;
    slot->count++;
    return WEFT_OK;
}

const weft_module *weft_module_named(const weft_slot *slot, const char *name) {
    for (int i = 0; i < slot->count; i++)
        if (!strcasecmp(slot->modules[i]->name, name))
            return slot->modules[i];
    return NULL;
}

int weft_module_position(const weft_slot *slot, const weft_module *module) {
    for (int i = 0; i < slot->count; i++)
        if (slot->modules[i] == module)
            return i;
    return -1;
}

void weft_table_add(weft_table *table, weft_choice choice) {
    // The room is the least power of two, from FIRST_ROOM up, that holds the count.
    enum { FIRST_ROOM = 8 };
    int count = table->count;
    bool full = !count || (count >= FIRST_ROOM && !(count & (count - 1)));
    if (full)
        table->choices =
            weft_resize(table->choices, WEFT_MAX(2 * count, FIRST_ROOM), sizeof choice);
    table->choices[table->count++] = choice;
}

static int compare_tables(const void *first, const void *second) {
    const weft_table *a = first, *b = second;
    if (a->count != b->count)
        return a->count - b->count;
    return memcmp(a->choices, b->choices, (size_t)a->count * sizeof *a->choices);
}

void weft_table_share(weft_table *table) {
    if (!table->count || table->shared)
        return;
    shared_table **found = tfind(table, &shared_tables, compare_tables);
    shared_table *shared = found ? *found : NULL;
    if (!shared) {
        size_t bytes = (size_t)table->count * sizeof *table->choices;
        shared = weft_alloc(sizeof *shared + bytes);
        *shared = (shared_table){
            .table = {.count = table->count, .shared = true, .choices = shared->choices}};
        memcpy(shared->choices, table->choices, bytes);
        if (!tsearch(shared, &shared_tables, compare_tables))
            weft_panic("out of memory");
    }
    shared->users++;
    free(table->choices);
    *table = shared->table;
}

static void stop_sharing(const weft_table *table) {
    shared_table *shared = WEFT_CONTAINER(table->choices, shared_table, choices);
    if (--shared->users)
        return;
    tdelete(shared, &shared_tables, compare_tables);
    free(shared);
}

void weft_table_clear(weft_table *table) {
    if (table->shared)
        stop_sharing(table);
    else
        free(table->choices);
    *table = (weft_table){0};
}

void weft_table_fill(weft_table *table, const weft_slot *slot, const weft_situation *situation) {
    weft_table_clear(table);
    if (weft_hooks.choose)
        weft_hooks.choose(slot, situation, table);
    for (int i = 0; i < slot->count; i++)
        weft_table_add(table, (weft_choice){.most = SIZE_MAX,
                                            .module = slot->modules[i],
                                            .reason = "the first module that can serve"});
}

weft_choice weft_choose(const weft_slot *slot, const weft_situation *situation, unsigned provided) {
    WEFT_SCOPED_TABLE table = {0};
    weft_table_fill(&table, slot, situation);
    for (int i = 0; i < table.count; i++)
        if (!(table.choices[i].module->needs & ~provided))
            return table.choices[i];
    return (weft_choice){0};
}
