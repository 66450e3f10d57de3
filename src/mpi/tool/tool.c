// The tool interface's start and end, its enumerations and its categories.
#include "mpi/tool/tool.h"

#include "control/control.h"
#include "modules/modules.h"

enum { CONTROLS, COUNTERS, EVENTS, SORTS };
enum { ROOT = SORTS, CATEGORIES }; // the last category holds the others

static const weft_tool_sort *const sorts[SORTS] = {&weft_tool_controls, &weft_tool_counters,
                                                   &weft_tool_events};
int weft_tool_users;

void weft_tool_text(char *to, int *room, const char *text) {
    if (room)
        weft_give_sized_text(to, room, text);
}

void weft_tool_no_hints(MPI_Info *info) {
    WEFT_OFFER(info, WEFT_HANDLE(MPI_Info, weft_new_handle(&weft_info_table, weft_info_new())));
}

weft_comm *weft_tool_comm(const void *handle) {
    weft_owner *owner =
        handle ? weft_find_owner(&weft_comm_table, WEFT_NUMBER(*(const MPI_Comm *)handle)) : NULL;
    return owner ? weft_object_of(owner) : NULL;
}

bool weft_tool_holds(const weft_list *list, const void *handle) {
    weft_list_each (node, list) {
        if (node == handle)
            return true;
    }
    return false;
}

void weft_tool_drop(void *object) {
    weft_list_remove(object);
    free(object);
}

int weft_tool_index(const weft_tool_sort *sort, const char *name, int *index) {
    for (int i = 0; name && i < sort->count(); i++) {
        if (!strcmp(sort->name_at(i), name))
            return WEFT_RESULT(index, i);
    }
    return MPI_T_ERR_INVALID_NAME;
}

// A tool's threads may then reach the engine at any time, so the program's calls must lock it too.
static int init_thread(int required, int *provided) {
    if (!weft_thread_level_name(required))
        return MPI_T_ERR_INVALID;
    weft_modules_register();
    if (weft_control_prepare())
        return MPI_T_ERR_CANNOT_INIT;
    if (required == MPI_THREAD_MULTIPLE && !weft_threaded)
        weft_threaded = true;
    weft_tool_users++;
    WEFT_OFFER(provided, required);
    return MPI_SUCCESS;
}

static int finalize(void) {
    weft_tool_users--;
    for (int i = 0; i < SORTS && !weft_tool_users; i++)
        sorts[i]->clear();
    return MPI_SUCCESS;
}

// Enumerations.

static int enum_size(const weft_tool_enum *items) {
    return items->word_count + (items->slot ? items->slot->count : 0);
}

const char *weft_tool_enum_item(const weft_tool_enum *items, int value) {
    if (value < 0 || value >= enum_size(items))
        return NULL;
    return value < items->word_count ? items->words[value]
                                     : items->slot->modules[value - items->word_count]->name;
}

static const weft_tool_enum *enum_of(MPI_T_enum handle) {
    const weft_tool_enum *items = (const weft_tool_enum *)handle;
    for (int i = 0; i < SORTS; i++) {
        if (items && sorts[i]->has_enum && sorts[i]->has_enum(items))
            return items;
    }
    return NULL;
}

static int enum_get_info(MPI_T_enum handle, int *count, char *name, int *room) {
    const weft_tool_enum *items = enum_of(handle);
    if (!items)
        return MPI_T_ERR_INVALID_HANDLE;
    WEFT_OFFER(count, enum_size(items));
    weft_tool_text(name, room, items->name);
    return MPI_SUCCESS;
}

static int enum_get_item(MPI_T_enum handle, int index, int *value, char *name, int *room) {
    const weft_tool_enum *items = enum_of(handle);
    if (!items)
        return MPI_T_ERR_INVALID_HANDLE;
    if (!weft_tool_enum_item(items, index))
        return MPI_T_ERR_INVALID_INDEX;
    WEFT_OFFER(value, index);
    weft_tool_text(name, room, weft_tool_enum_item(items, index));
    return MPI_SUCCESS;
}

// Categories.

static bool is_category(int category) {
    return category >= 0 && category < CATEGORIES;
}

static const char *category_name(int category) {
    return category == ROOT ? "weft" : sorts[category]->name;
}

// How many of a sort, or for ROOT how many categories, a category holds.
static int members(int category, int sort) {
    return category != sort ? 0 : sort == ROOT ? SORTS : sorts[sort]->count();
}

static int category_get_info(int category, char *name, int *name_room, char *summary,
                             int *summary_room, int *controls, int *counters, int *categories) {
    if (!is_category(category))
        return MPI_T_ERR_INVALID_INDEX;
    weft_tool_text(name, name_room, category_name(category));
    weft_tool_text(summary, summary_room,
                   category == ROOT ? "All that Weft offers to tools" : sorts[category]->summary);
    WEFT_OFFER(controls, members(category, CONTROLS));
    WEFT_OFFER(counters, members(category, COUNTERS));
    WEFT_OFFER(categories, members(category, ROOT));
    return MPI_SUCCESS;
}

static int category_get_index(const char *name, int *index) {
    for (int i = 0; name && i < CATEGORIES; i++) {
        if (!strcmp(category_name(i), name))
            return WEFT_RESULT(index, i);
    }
    return MPI_T_ERR_INVALID_NAME;
}

static int category_get_num_events(int category, int *count) {
    return is_category(category) ? WEFT_RESULT(count, members(category, EVENTS))
                                 : MPI_T_ERR_INVALID_INDEX;
}

static int list_members(int sort, int category, int room, int *indices) {
    if (!is_category(category))
        return MPI_T_ERR_INVALID_INDEX;
    if (room < 0 || (room && !indices))
        return MPI_T_ERR_INVALID;
    for (int i = 0; i < WEFT_MIN(room, members(category, sort)); i++)
        indices[i] = i;
    return MPI_SUCCESS;
}

#include "api/tool.inc"
