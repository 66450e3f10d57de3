// What the parts of the tool interface, MPI_T, share. Its bodies return MPI's codes themselves,
// since it has no error handlers, and work before MPI_Init and after MPI_Finalize.
#pragma once

#include "control/change.h"
#include "mpi/chapter.h"

extern int weft_tool_users;

static inline int weft_tool_leave(int code) {
    weft_unlock();
    return code;
}

// Runs a body under the lock, if the interface is initialised.
#define WEFT_TOOL(body)                                                                            \
    (weft_lock(), weft_tool_leave(weft_tool_users ? (body) : MPI_T_ERR_NOT_INITIALIZED))

// Most results may be declined with a null pointer.
#define WEFT_OFFER(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

// The same for a result that is the point of the call; gives a code.
#define WEFT_RESULT(pointer, value)                                                                \
    ((pointer) ? (*(pointer) = (value), MPI_SUCCESS) : MPI_T_ERR_INVALID)

void weft_tool_text(char *to, int *room, const char *text);

// Gives a new and empty info object, if it is wanted.
void weft_tool_no_hints(MPI_Info *info);

// For a variable that is bound to a communicator. NULL if the handle is not one.
weft_comm *weft_tool_comm(const void *handle);

// The objects behind handles begin with a list's node, and a handle is valid while it is listed.
bool weft_tool_holds(const weft_list *list, const void *handle);
void weft_tool_drop(void *object);

// An enumeration: its words, from 0 up, and then the modules of a slot.
typedef struct {
    const char *name;
    const char *const *words;
    int word_count;
    const weft_slot *slot; // or NULL
} weft_tool_enum;

// The name of a value, or NULL.
const char *weft_tool_enum_item(const weft_tool_enum *items, int value);

// Variables and events of one sort. Each sort has a category of its own.
typedef struct {
    const char *name, *summary;
    int (*count)(void);
    const char *(*name_at)(int index);
    bool (*has_enum)(const weft_tool_enum *items); // optional
    void (*clear)(void);                           // frees every handle
} weft_tool_sort;

extern const weft_tool_sort weft_tool_controls, weft_tool_counters, weft_tool_events;

int weft_tool_index(const weft_tool_sort *sort, const char *name, int *index);
