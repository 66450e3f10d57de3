// Events: a tool hears of each switch as it takes over. Callbacks run inside progress, one at a
// time, so they need only keep to the calls that MPI_T_CB_REQUIRE_MPI_RESTRICTED allows.
#include <stdlib.h>
#include <string.h>

#include "mpi/tool/tool.h"

#include "base/array.h"
#include "base/base.h"
#include "base/list.h"
#include "control/choice/record.h"
#include "control/choice/steer.h"
#include "engine/core/slot.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/handle.h"
#include "mpi/entry/object.h"
#include "mpi/info.h"

enum { CHANNEL_SWITCHED, COLLECTIVE_SWITCHED, EVENTS };
enum { MOST_ELEMENTS = 4, LEVELS = 4 };

static const MPI_T_cb_safety levels[LEVELS] = {
    MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_T_CB_REQUIRE_THREAD_SAFE,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};

static const char *const channel_elements[] = {"peer", "transport", "reliability", "flow"};
static const char *const collective_elements[] = {"slot", "ranks"};

// Every element is an int, and the enumeration names them.
static const weft_tool_item events[EVENTS] = {
    {"weft_channel_switched",
     "A channel has a new stack. Modules are given as values of weft_comm_transport and the like",
     .for_tuners = true, channel_elements, WEFT_COUNT(channel_elements)},
    {"weft_collective_switched",
     "A collective that this rank leads has changed. Its slot is the index of a control variable",
     .for_tuners = true, collective_elements, WEFT_COUNT(collective_elements)},
};

static const weft_tool_item source = {"weft_progress",
                                      .summary = "The engine's progress, on the monotonic clock"};
static const weft_tool_sort sources = {&source, .count = 1};

typedef struct {
    weft_tool_handle base;
    struct {
        MPI_T_event_cb_function *function;
        void *context;
    } callbacks[LEVELS];
    MPI_T_event_dropped_cb_function *dropped;
} registration;

typedef struct {
    int event, elements[MOST_ELEMENTS];
    uint64_t time;
} instance;

weft_tool_sort weft_tool_events = {events, EVENTS, WEFT_LIST_EMPTY(weft_tool_events.handles),
                                   sizeof(registration), 0};
static const instance *current; // valid only in its callback

// An event is dropped if its only callback expects to be free to call anything.
static void deliver(registration *target, const instance *event) {
    MPI_T_event_registration handle = (MPI_T_event_registration)target;
    int level = 1;
    while (level < LEVELS && !target->callbacks[level].function)
        level++;
    if (level < LEVELS)
        target->callbacks[level].function((MPI_T_event_instance)event, handle, levels[1],
                                          target->callbacks[level].context);
    else if (target->callbacks[0].function && target->dropped)
        target->dropped(1, handle, 0, levels[1], target->callbacks[0].context);
}

// A callback may free any registration.
static void raise_event(instance event) {
    WEFT_ARRAY(registration *) targets = {0};
    weft_list_each (node, &weft_tool_events.handles) {
        if (((registration *)node)->base.item == &events[event.event])
            WEFT_PUSH(targets, (registration *)node);
    }
    event.time = weft_now();
    const instance *outer = current;
    current = &event;
    for (size_t i = 0; i < targets.count; i++) {
        if (weft_tool_check(&weft_tool_events, targets.items[i]) == MPI_SUCCESS)
            deliver(targets.items[i], &event);
    }
    current = outer;
    free(targets.items);
}

// In the enumerations of these slots, `default` comes before the modules.
static void channel_switched(const weft_channel *channel) {
    instance event = {CHANNEL_SWITCHED, {channel->peer}, 0};
    for (int i = 0; i < 3; i++)
        event.elements[i + 1] =
            1 + weft_module_position(weft_stack_slots[i], channel->control->stack[i].module);
    raise_event(event);
}

static void collective_switched(const weft_comm *comm, const weft_slot *slot) {
    instance event = {COLLECTIVE_SWITCHED, {-1, comm->size}, 0};
    WEFT_SCOPED char *name = weft_format("weft_comm_%s", slot->name);
    weft_tool_index(&weft_tool_controls, name, &event.elements[0]);
    raise_event(event);
}

static MPI_Info no_hints(void) {
    return WEFT_HANDLE(MPI_Info, weft_new_handle(&weft_info_table, weft_info_new()));
}

static void list_elements(const weft_tool_item *event, MPI_Datatype *types, MPI_Aint *offsets,
                          const int *room) {
    for (int i = 0; room && i < WEFT_MIN(*room, event->word_count); i++) {
        if (types)
            types[i] = MPI_INT;
        if (offsets)
            offsets[i] = i * (MPI_Aint)sizeof(int);
    }
}

static int handle_alloc(const weft_tool_item *event, void **handle) {
    weft_on_channel_switch = channel_switched;
    weft_on_collective_switch = collective_switched;
    return weft_tool_open(&weft_tool_events, event, NULL, handle);
}

static void handle_free(registration *handle, void *context, MPI_T_event_free_cb_function *freed) {
    weft_list_move(&handle->base.member, NULL);
    if (freed)
        freed((MPI_T_event_registration)handle, levels[current != NULL], context);
    weft_tool_drop(handle);
}

static int register_callback(registration *handle, MPI_T_cb_safety safety, void *context,
                             MPI_T_event_cb_function *function) {
    for (int level = 0; level < LEVELS; level++) {
        if (levels[level] != safety)
            continue;
        handle->callbacks[level].function = function;
        handle->callbacks[level].context = context;
        return MPI_SUCCESS;
    }
    return MPI_T_ERR_INVALID;
}

static int read_element(int index, void *buffer) {
    if (index < 0 || index >= events[current->event].word_count)
        return MPI_T_ERR_INVALID_INDEX;
    return WEFT_RESULT((int *)buffer, current->elements[index]);
}

static int copy_elements(void *buffer) {
    if (!buffer)
        return MPI_T_ERR_INVALID;
    memcpy(buffer, current->elements, events[current->event].word_count * sizeof(int));
    return MPI_SUCCESS;
}

#include "api/tool_event.inc"
