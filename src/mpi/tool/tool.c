// The tool interface's start and end, its handles, its enumerations and its categories.
#include "mpi/tool/tool.h"

#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "control/control.h"
#include "engine/core/lock.h"
#include "modules/modules.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/handle.h"
#include "mpi/info.h"
#include "mpi/process/process.h"

// Each sort has a category, and the last category holds those.
enum { CONTROLS, COUNTERS, EVENTS, ROOT, SORTS };

static const weft_tool_item category_items[SORTS] = {
    {"weft_steering", .summary = "Choose modules while the job runs"},
    {"weft_traffic", .summary = "Traffic, queues and switches"},
    {"weft_switches", .summary = "Changes of module, as they take over"},
    {"weft", .summary = "All that Weft offers to tools"},
};
static const weft_tool_sort categories = {category_items, .count = SORTS};

static weft_tool_sort *const sorts[] = {&weft_tool_controls, &weft_tool_counters, &weft_tool_events,
                                        &weft_tool_sessions};
int weft_tool_users;

void weft_tool_offer_text(char *to, int *room, const char *text) {
    if (room)
        weft_give_sized_text(to, room, text);
}

int weft_tool_item_at(const weft_tool_sort *sort, int index, const weft_tool_item **item) {
    *item = index >= 0 && index < sort->count ? &sort->items[index] : NULL;
    return *item ? MPI_SUCCESS : MPI_T_ERR_INVALID_INDEX;
}

int weft_tool_index(const weft_tool_sort *sort, const char *name, int *index) {
    for (int i = 0; name && i < sort->count; i++) {
        if (!strcmp(sort->items[i].name, name))
            return WEFT_RESULT(index, i);
    }
    return MPI_T_ERR_INVALID_NAME;
}

weft_comm *weft_tool_comm(MPI_Comm handle) {
    weft_owner *owner = weft_find_owner(&weft_comm_table, WEFT_NUMBER(handle));
    return owner ? weft_object_of(owner) : NULL;
}

int weft_tool_open(weft_tool_sort *sort, const weft_tool_item *item, const void *object,
                   void **handle) {
    MPI_Comm named = MPI_COMM_NULL;
    if (item->bound && object)
        named = WEFT_HANDLE(MPI_Comm, weft_callers_number((uintptr_t) * (const MPI_Comm *)object));
    weft_comm *comm = weft_tool_comm(named);
    if (!handle || (item->bound && !comm))
        return MPI_T_ERR_INVALID;
    size_t elements = comm ? comm->remote->size : 1;
    weft_tool_handle *made =
        weft_alloc_zero(1, sort->handle_bytes + elements * sort->element_bytes);
    *made = (weft_tool_handle){.item = item, named, comm ? weft_group_hold(comm->remote) : NULL};
    weft_list_append(&sort->handles, &made->member);
    *handle = made;
    return MPI_SUCCESS;
}

int weft_tool_check(const weft_tool_sort *sort, const void *handle) {
    weft_list_each (node, &sort->handles) {
        if (node == handle)
            return MPI_SUCCESS;
    }
    return sort == &weft_tool_sessions ? MPI_T_ERR_INVALID_SESSION : MPI_T_ERR_INVALID_HANDLE;
}

void weft_tool_drop(void *handle) {
    weft_tool_handle *old = handle;
    weft_list_remove(&old->member);
    if (old->peers)
        weft_group_release(old->peers);
    free(old);
}

// In both ABIs, every null handle of this interface is NULL.
int weft_tool_close(weft_tool_sort *sort, void **handle) {
    WEFT_TRY(weft_tool_check(sort, handle ? *handle : NULL));
    weft_tool_drop(*handle);
    *handle = NULL;
    return MPI_SUCCESS;
}

// A tool's threads may then reach the engine at any time, so the program's calls must lock it too.
static int init_thread(int required) {
    if (!weft_thread_level_name(required))
        return MPI_T_ERR_INVALID;
    weft_modules_register();
    if (weft_control_prepare())
        return MPI_T_ERR_CANNOT_INIT;
    weft_tool_define_controls();
    if (required == MPI_THREAD_MULTIPLE && !weft_threaded)
        weft_threaded = true;
    weft_tool_users++;
    return MPI_SUCCESS;
}

static void finalize(void) {
    weft_tool_users--;
    for (size_t i = 0; i < WEFT_COUNT(sorts) && !weft_tool_users; i++) {
        weft_list_each (node, &sorts[i]->handles)
            weft_tool_drop(node);
    }
}

// Enumerations.

static int enum_size(const weft_tool_item *item) {
    return item->word_count + (item->slot ? item->slot->count : 0);
}

const char *weft_tool_word(const weft_tool_item *item, int value) {
    if (value < 0 || value >= enum_size(item))
        return NULL;
    return value < item->word_count ? item->words[value]
                                    : item->slot->modules[value - item->word_count]->name;
}

static int check_enum(const weft_tool_item *item) {
    for (int sort = 0; sort < ROOT; sort++) {
        for (int i = 0; i < sorts[sort]->count; i++)
            if (item == &sorts[sort]->items[i] && item->words)
                return MPI_SUCCESS;
    }
    return MPI_T_ERR_INVALID_HANDLE;
}

// Categories.

// How many of a sort, or for ROOT how many categories, a category holds.
static int members(int category, int sort) {
    if (category != sort)
        return 0;
    return sort == ROOT ? SORTS - 1 : sorts[sort]->count;
}

static int list_members(int sort, int category, int room, int *indices) {
    if (room < 0 || (room && !indices))
        return MPI_T_ERR_INVALID;
    for (int i = 0; i < WEFT_MIN(room, members(category, sort)); i++)
        indices[i] = i;
    return MPI_SUCCESS;
}

#include "api/tool.inc"
