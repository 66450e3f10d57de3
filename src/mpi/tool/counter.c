// Performance variables. They read what the engine counts anyway, so they cost nothing until then.
// A handle of a counter or timer adds up the increases that it sees while it is started.
#include "mpi/tool/tool.h"

#include "base/array.h"
#include "control/observe.h"
#include "control/steer.h"
#include "engine/lock.h"
#include "modules/batch/batch.h"

#ifndef MPI_ABI
static char all_handles;
struct MPIR_T_pvar_handle_s *const MPI_T_PVAR_ALL_HANDLES = (MPI_T_pvar_handle)&all_handles;
#endif

enum { NANO = 1000000000 }; // a timer's or a share's whole, in the units in which it is sampled

typedef struct {
    const char *name, *summary;
    int class;
    uint64_t (*of_process)(void);
    uint64_t (*of_channel)(const weft_channel *channel); // otherwise: added up, unless `bound`
    bool bound; // to a communicator, with an element for each of its ranks
} variable;

typedef struct {
    weft_list member, handles;
} session;

typedef struct {
    weft_list member;
    const variable *variable;
    weft_group *peers; // if it is bound
    bool started;
    int count;
    struct {
        uint64_t total, seen;
    } elements[];
} counter_handle;

// clang-format off
static uint64_t messages(const weft_channel *channel) { return channel->messages; }
static uint64_t bytes(const weft_channel *channel) { return channel->bytes; }
static uint64_t late(const weft_channel *channel) { return channel->late; }
static uint64_t loss(const weft_channel *channel) { return (uint64_t)((double)channel->loss * NANO); }
static uint64_t linked(const weft_channel *channel) { return channel->links != 0; }
static uint64_t posted(void) { return weft_queue_length(&weft_posted, UINT64_MAX); }
static uint64_t unexpected(void) { return weft_queue_length(&weft_unexpected, UINT64_MAX); }
static uint64_t channel_switches(void) { return weft_channel_switches; }
static uint64_t collective_switches(void) { return weft_collective_switches; }
static uint64_t batches(void) { return weft_batch_counters.batches; }
static uint64_t planned(void) { return weft_batch_counters.planned; }
static uint64_t plans(void) { return weft_batch_counters.plans; }
static uint64_t metered(void) { return weft_batch_counters.metered; }
static uint64_t refusals(void) { return weft_refusals.count; }

#define COUNTER MPI_T_PVAR_CLASS_COUNTER
#define AGGREGATE MPI_T_PVAR_CLASS_AGGREGATE
#define LEVEL MPI_T_PVAR_CLASS_LEVEL
static const variable variables[] = {
    {"weft_messages_sent", "Messages sent", COUNTER, .of_channel = messages},
    {"weft_bytes_sent", "Bytes of payload sent", AGGREGATE, .of_channel = bytes},
    {"weft_messages_unexpected", "Messages that came before their receives", COUNTER, .of_channel = late},
    {"weft_messages_to", "Messages sent to each rank, on any communicator", COUNTER, NULL, messages, true},
    {"weft_bytes_to", "Bytes sent to each rank, on any communicator", AGGREGATE, NULL, bytes, true},
    {"weft_loss_to", "Share of recent packets lost on the way to each rank", MPI_T_PVAR_CLASS_PERCENTAGE,
     NULL, loss, true},
    {"weft_posted_depth", "Receives that wait for a message", LEVEL, .of_process = posted},
    {"weft_unexpected_depth", "Messages that wait for a receive", LEVEL, .of_process = unexpected},
    {"weft_channels", "Peers to which something has been sent", LEVEL, .of_channel = linked},
    {"weft_channel_switches", "Changes of a channel's stack", COUNTER, .of_process = channel_switches},
    {"weft_collective_switches", "Changes of a collective that this rank has led", COUNTER,
     .of_process = collective_switches},
    {"weft_refusals", "Switches and hints that were refused", COUNTER, .of_process = refusals},
    {"weft_seconds_in_mpi", "Time for which some thread was in an MPI call", MPI_T_PVAR_CLASS_TIMER,
     .of_process = weft_lock_time},
    {"weft_batches", "Scheduled batches in which this rank sent", COUNTER, .of_process = batches},
    {"weft_batches_planned", "Those that began with a leader's plan", COUNTER, .of_process = planned},
    {"weft_plans_made", "Plans for batches that this rank made", COUNTER, .of_process = plans},
    {"weft_bytes_metered", "Payload that meters let out", AGGREGATE, .of_process = metered},
};
// clang-format on

static weft_list sessions = WEFT_LIST_EMPTY(sessions);

// The others show the present state: they are always started, and cannot be written.
static bool accumulates(const variable *found) {
    return found->class != LEVEL && found->class != MPI_T_PVAR_CLASS_PERCENTAGE;
}

static bool is_real(const variable *found) {
    return found->class == MPI_T_PVAR_CLASS_TIMER || found->class == MPI_T_PVAR_CLASS_PERCENTAGE;
}

static uint64_t sample(const counter_handle *handle, int element) {
    const variable *found = handle->variable;
    if (found->of_process)
        return found->of_process();
    if (found->bound) {
        int peer = weft_group_peer(handle->peers, element);
        const weft_channel *channel = peer < weft_peer_count ? weft_peers[peer].channel : NULL;
        return channel ? found->of_channel(channel) : 0;
    }
    uint64_t sum = 0;
    weft_list_each (node, &weft_channels)
        sum += found->of_channel(WEFT_CONTAINER(node, weft_channel, member));
    return sum;
}

static void update(counter_handle *handle) {
    for (int i = 0; i < handle->count; i++) {
        uint64_t now = sample(handle, i), before = handle->elements[i].seen;
        if (!accumulates(handle->variable))
            handle->elements[i].total = now;
        else if (handle->started && now > before)
            handle->elements[i].total += now - before;
        handle->elements[i].seen = now;
    }
}

// The channels are about to go, and their counts with them.
static int update_all(void) {
    weft_list_each (node, &sessions) {
        weft_list_each (handle, &((session *)node)->handles)
            update((counter_handle *)handle);
    }
    return WEFT_OK;
}

static void drop_handle(counter_handle *handle) {
    if (handle->peers)
        weft_group_release(handle->peers);
    weft_tool_drop(handle);
}

static void drop_session(session *old) {
    weft_list_each (node, &old->handles)
        drop_handle((counter_handle *)node);
    weft_tool_drop(old);
}

static void clear(void) {
    weft_list_each (node, &sessions)
        drop_session((session *)node);
}

static int count_variables(void) {
    return WEFT_COUNT(variables);
}

static const char *name_at(int index) {
    return variables[index].name;
}

const weft_tool_sort weft_tool_counters = {
    "weft_traffic", "Traffic, queues and switches", count_variables, name_at, NULL, clear};

static int get_info(int index, char *name, int *name_room, int *verbosity, int *class,
                    MPI_Datatype *type, MPI_T_enum *items, char *summary, int *summary_room,
                    int *bind, int *readonly, int *continuous, int *atomic) {
    if (index < 0 || index >= count_variables())
        return MPI_T_ERR_INVALID_INDEX;
    const variable *found = &variables[index];
    weft_tool_text(name, name_room, found->name);
    weft_tool_text(summary, summary_room, found->summary);
    WEFT_OFFER(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    WEFT_OFFER(class, found->class);
    WEFT_OFFER(type, is_real(found) ? MPI_DOUBLE : MPI_UNSIGNED_LONG_LONG);
    WEFT_OFFER(items, MPI_T_ENUM_NULL);
    WEFT_OFFER(bind, found->bound ? MPI_T_BIND_MPI_COMM : MPI_T_BIND_NO_OBJECT);
    WEFT_OFFER(readonly, !accumulates(found));
    WEFT_OFFER(continuous, !accumulates(found));
    WEFT_OFFER(atomic, accumulates(found));
    return MPI_SUCCESS;
}

static int get_index(const char *name, int class, int *index) {
    int found;
    WEFT_TRY(weft_tool_index(&weft_tool_counters, name, &found));
    return variables[found].class == class ? WEFT_RESULT(index, found) : MPI_T_ERR_INVALID_NAME;
}

static int session_create(MPI_T_pvar_session *handle) {
    if (!handle)
        return MPI_T_ERR_INVALID;
    session *made = WEFT_NEW(session, 1);
    weft_list_init(&made->handles);
    weft_list_append(&sessions, &made->member);
    *handle = (MPI_T_pvar_session)made;
    return MPI_SUCCESS;
}

static int session_free(MPI_T_pvar_session *handle) {
    if (!handle || !weft_tool_holds(&sessions, *handle))
        return MPI_T_ERR_INVALID_SESSION;
    drop_session((session *)*handle);
    *handle = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

static int handle_alloc(MPI_T_pvar_session owner, int index, void *object,
                        MPI_T_pvar_handle *handle, int *count) {
    if (!weft_tool_holds(&sessions, owner))
        return MPI_T_ERR_INVALID_SESSION;
    if (index < 0 || index >= count_variables())
        return MPI_T_ERR_INVALID_INDEX;
    const variable *found = &variables[index];
    weft_comm *comm = found->bound ? weft_tool_comm(object) : NULL;
    if (!handle || (found->bound && !comm))
        return MPI_T_ERR_INVALID;
    int elements = comm ? comm->remote->size : 1;
    counter_handle *made = weft_alloc_zero(1, sizeof *made + elements * sizeof *made->elements);
    made->variable = found;
    made->peers = comm ? weft_group_hold(comm->remote) : NULL;
    made->count = elements;
    weft_list_append(&((session *)owner)->handles, &made->member);
    weft_at_finalize(update_all);
    if (found->class == MPI_T_PVAR_CLASS_TIMER)
        weft_lock_time_calls();
    *handle = (MPI_T_pvar_handle)made;
    WEFT_OFFER(count, elements);
    return MPI_SUCCESS;
}

static int check_handle(MPI_T_pvar_session owner, MPI_T_pvar_handle handle) {
    if (!weft_tool_holds(&sessions, owner))
        return MPI_T_ERR_INVALID_SESSION;
    bool held = weft_tool_holds(&((session *)owner)->handles, handle);
    return held ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

static int handle_free(MPI_T_pvar_session owner, MPI_T_pvar_handle *handle) {
    WEFT_TRY(check_handle(owner, handle ? *handle : MPI_T_PVAR_HANDLE_NULL));
    drop_handle((counter_handle *)*handle);
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

typedef enum { START, STOP, RESET } action;

static int act_on(counter_handle *handle, action what) {
    if (!accumulates(handle->variable))
        return what == RESET ? MPI_T_ERR_PVAR_NO_WRITE : MPI_T_ERR_PVAR_NO_STARTSTOP;
    update(handle);
    if (what != RESET)
        handle->started = what == START;
    for (int i = 0; what == RESET && i < handle->count; i++)
        handle->elements[i].total = 0;
    return MPI_SUCCESS;
}

// With all handles, those that cannot do it are passed over.
static int act(action what, MPI_T_pvar_session owner, MPI_T_pvar_handle handle) {
    if (handle != MPI_T_PVAR_ALL_HANDLES || !weft_tool_holds(&sessions, owner))
        return check_handle(owner, handle) ?: act_on((counter_handle *)handle, what);
    weft_list_each (node, &((session *)owner)->handles)
        act_on((counter_handle *)node, what);
    return MPI_SUCCESS;
}

static int read_value(bool reset, MPI_T_pvar_session owner, MPI_T_pvar_handle name, void *buffer) {
    WEFT_TRY(check_handle(owner, name));
    counter_handle *handle = (counter_handle *)name;
    if (reset && !accumulates(handle->variable))
        return MPI_T_ERR_PVAR_NO_WRITE;
    if (!buffer)
        return MPI_T_ERR_INVALID;
    update(handle);
    for (int i = 0; i < handle->count; i++) {
        if (is_real(handle->variable))
            ((double *)buffer)[i] = (double)handle->elements[i].total / NANO;
        else
            ((unsigned long long *)buffer)[i] = handle->elements[i].total;
        if (reset)
            handle->elements[i].total = 0;
    }
    return MPI_SUCCESS;
}

static int write_value(MPI_T_pvar_session owner, MPI_T_pvar_handle name, const void *buffer) {
    WEFT_TRY(check_handle(owner, name));
    counter_handle *handle = (counter_handle *)name;
    if (!accumulates(handle->variable))
        return MPI_T_ERR_PVAR_NO_WRITE;
    bool real = is_real(handle->variable);
    if (!buffer || (real && !(*(const double *)buffer >= 0 && *(const double *)buffer < NANO)))
        return MPI_T_ERR_INVALID;
    update(handle);
    for (int i = 0; i < handle->count; i++)
        handle->elements[i].total = real ? (uint64_t)(((const double *)buffer)[i] * NANO)
                                         : ((const unsigned long long *)buffer)[i];
    return MPI_SUCCESS;
}

#include "api/tool_counter.inc"
