// What the parts of the tool interface, MPI_T, share. Its bodies return MPI's codes themselves,
// since it has no error handlers, and work before MPI_Init and after MPI_Finalize.
#pragma once

#include "base/list.h"
#include "control/choice/change.h"
#include "engine/core/slot.h"
#include "engine/peer/group.h"
#include "mpi/chapter.h"

extern int weft_tool_users;

// Most results may be declined with a null pointer.
#define WEFT_OFFER(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

// The same for a result that is the point of the call; gives a code.
#define WEFT_RESULT(pointer, value)                                                                \
    ((pointer) ? (*(pointer) = (value), MPI_SUCCESS) : MPI_T_ERR_INVALID)

// Whatever a tool finds by index or name: a variable, an event, a category or a source.
typedef struct {
    const char *name, *summary;
    int class;                                           // the sort's own
    uint64_t (*of_process)(void);                        // a performance variable has one of these
    uint64_t (*of_channel)(const weft_channel *channel); // which is added up, unless `bound`
    bool bound;                                          // to a communicator
    bool for_tuners;
    // With words, it is also an enumeration: those from 0 up, and then the modules of any slot.
    const char *const *words;
    int word_count;
    const weft_slot *slot;
} weft_tool_item;

// The start of the object behind every handle, which is valid while its sort lists it.
typedef struct {
    weft_list member;
    const weft_tool_item *item;
    MPI_Comm comm;     // if the item is bound
    weft_group *peers; // likewise; this outlasts the communicator
} weft_tool_handle;

typedef struct {
    const weft_tool_item *items;
    int count;
    weft_list handles;
    size_t handle_bytes, element_bytes; // a handle has an element for each peer, or else one
} weft_tool_sort;

extern weft_tool_sort weft_tool_controls, weft_tool_counters, weft_tool_events, weft_tool_sessions;

void weft_tool_define_controls(void);

int weft_tool_index(const weft_tool_sort *sort, const char *name, int *index);
int weft_tool_item_at(const weft_tool_sort *sort, int index, const weft_tool_item **item);
void weft_tool_offer_text(char *to, int *room, const char *text);

// The name of an enumeration's value, or NULL.
const char *weft_tool_word(const weft_tool_item *item, int value);

// The rest of a new handle is zero. `object` points to a communicator's handle, if it is needed.
int weft_tool_open(weft_tool_sort *sort, const weft_tool_item *item, const void *object,
                   void **handle);
int weft_tool_check(const weft_tool_sort *sort, const void *handle);
int weft_tool_close(weft_tool_sort *sort, void **handle);
void weft_tool_drop(void *handle); // which is known to be valid

// NULL if the handle is not that of a communicator.
weft_comm *weft_tool_comm(MPI_Comm handle);
