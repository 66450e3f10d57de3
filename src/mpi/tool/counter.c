// Performance variables. They read what the engine counts anyway, so they cost nothing until then.
// A handle of a counter or timer adds up the increases that it sees while it is started.
#include "mpi/tool/tool.h"

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "control/choice/observe.h"
#include "control/choice/record.h"
#include "control/choice/steer.h"
#include "engine/channel/channel.h"
#include "engine/coll/batch.h"
#include "engine/core/lock.h"
#include "engine/p2p/match.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "mpi/process/process.h"

#ifndef MPI_ABI
static char all_handles;
struct MPIR_T_pvar_handle_s *const MPI_T_PVAR_ALL_HANDLES = (MPI_T_pvar_handle)&all_handles;
#endif

enum { NANO = 1000000000 }; // a timer's or a share's whole, in the units in which it is sampled

typedef struct {
    weft_tool_handle base;
    const void *session;
    bool started;
    int count;
    struct element {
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
static uint64_t learned_rate(void) { return weft_batch_counters.learned_rate; }
static uint64_t refusals(void) { return weft_refusals.count; }

#define COUNTER MPI_T_PVAR_CLASS_COUNTER
#define AGGREGATE MPI_T_PVAR_CLASS_AGGREGATE
#define LEVEL MPI_T_PVAR_CLASS_LEVEL
static const weft_tool_item variables[] = {
    {"weft_messages_sent", "Messages sent", COUNTER, .of_channel = messages},
    {"weft_bytes_sent", "Bytes of payload sent", AGGREGATE, .of_channel = bytes},
    {"weft_messages_unexpected", "Messages that came before their receives", COUNTER, .of_channel = late},
    {"weft_messages_to", "Messages sent to each rank, on any communicator", COUNTER, NULL, messages, .bound = true},
    {"weft_bytes_to", "Bytes sent to each rank, on any communicator", AGGREGATE, NULL, bytes, .bound = true},
    {"weft_loss_to", "Share of recent packets lost on the way to each rank", MPI_T_PVAR_CLASS_PERCENTAGE,
     NULL, loss, .bound = true},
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
    {"weft_learned_rate", "Bytes a second at which `learned` paces an adapter, or 0", LEVEL,
     .of_process = learned_rate},
};
// clang-format on

weft_tool_sort weft_tool_counters = {variables, WEFT_COUNT(variables),
                                     WEFT_LIST_EMPTY(weft_tool_counters.handles),
                                     sizeof(counter_handle), sizeof(struct element)};

// A session is a handle that counters' handles refer to, and nothing more.
weft_tool_sort weft_tool_sessions = {&(weft_tool_item){0}, 1,
                                     WEFT_LIST_EMPTY(weft_tool_sessions.handles),
                                     sizeof(weft_tool_handle), 0};

// The others show the present state: they are always started, and cannot be written.
static bool accumulates(const weft_tool_item *found) {
    return found->class != LEVEL && found->class != MPI_T_PVAR_CLASS_PERCENTAGE;
}

static bool is_real(const weft_tool_item *found) {
    return found->class == MPI_T_PVAR_CLASS_TIMER || found->class == MPI_T_PVAR_CLASS_PERCENTAGE;
}

static uint64_t sample(const counter_handle *handle, int element) {
    const weft_tool_item *found = handle->base.item;
    if (found->of_process)
        return found->of_process();
    if (found->bound) {
        int peer = weft_group_peer(handle->base.peers, element);
        const weft_channel *channel = peer < weft_peer_count ? weft_peers[peer].channel : NULL;
        return channel ? found->of_channel(channel) : 0;
    }
    uint64_t sum = 0;
    weft_list_each_of (weft_channel, channel, &weft_channels, member)
        sum += found->of_channel(channel);
    return sum;
}

static void update(counter_handle *handle) {
    for (int i = 0; i < handle->count; i++) {
        uint64_t now = sample(handle, i), before = handle->elements[i].seen;
        if (!accumulates(handle->base.item))
            handle->elements[i].total = now;
        else if (handle->started && now > before)
            handle->elements[i].total += now - before;
        handle->elements[i].seen = now;
    }
}

// The channels are about to go, and their counts with them.
static int update_all(void) {
    weft_list_each (node, &weft_tool_counters.handles)
        update((counter_handle *)node);
    return WEFT_OK;
}

static int get_index(const char *name, int class, int *index) {
    int found;
    WEFT_TRY(weft_tool_index(&weft_tool_counters, name, &found));
    return variables[found].class == class ? WEFT_RESULT(index, found) : MPI_T_ERR_INVALID_NAME;
}

static int session_free(void **session) {
    weft_list_each (node, &weft_tool_counters.handles) {
        if (session && ((counter_handle *)node)->session == *session)
            weft_tool_drop(node);
    }
    return weft_tool_close(&weft_tool_sessions, session);
}

static int handle_alloc(const void *session, int index, void *object, void **handle, int *count) {
    WEFT_TRY(weft_tool_open(&weft_tool_counters, &variables[index], object, handle));
    counter_handle *made = *handle;
    made->session = session;
    made->count = made->base.peers ? made->base.peers->size : 1;
    weft_at_finalize(update_all);
    if (variables[index].class == MPI_T_PVAR_CLASS_TIMER)
        weft_lock_time_calls();
    WEFT_OFFER(count, made->count);
    return MPI_SUCCESS;
}

static int check_handle(const void *session, const counter_handle *handle) {
    WEFT_TRY(weft_tool_check(&weft_tool_counters, handle));
    return handle->session == session ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

typedef enum { START, STOP, RESET } action;

static int act_on(counter_handle *handle, action what) {
    if (!accumulates(handle->base.item))
        return what == RESET ? MPI_T_ERR_PVAR_NO_WRITE : MPI_T_ERR_PVAR_NO_STARTSTOP;
    update(handle);
    if (what != RESET)
        handle->started = what == START;
    for (int i = 0; what == RESET && i < handle->count; i++)
        handle->elements[i].total = 0;
    return MPI_SUCCESS;
}

// With all handles, those that cannot do it are passed over.
static int act(action what, const void *session, counter_handle *handle) {
    if ((MPI_T_pvar_handle)handle != MPI_T_PVAR_ALL_HANDLES) {
        WEFT_TRY(check_handle(session, handle));
        return act_on(handle, what);
    }
    weft_list_each (node, &weft_tool_counters.handles) {
        if (((counter_handle *)node)->session == session)
            act_on((counter_handle *)node, what);
    }
    return MPI_SUCCESS;
}

static int read_value(bool reset, const void *session, counter_handle *handle, void *buffer) {
    WEFT_TRY(check_handle(session, handle));
    if (reset && !accumulates(handle->base.item))
        return MPI_T_ERR_PVAR_NO_WRITE;
    if (!buffer)
        return MPI_T_ERR_INVALID;
    update(handle);
    for (int i = 0; i < handle->count; i++) {
        if (is_real(handle->base.item))
            ((double *)buffer)[i] = (double)handle->elements[i].total / NANO;
        else
            ((unsigned long long *)buffer)[i] = handle->elements[i].total;
        if (reset)
            handle->elements[i].total = 0;
    }
    return MPI_SUCCESS;
}

static int write_value(const void *session, counter_handle *handle, const void *buffer) {
    WEFT_TRY(check_handle(session, handle));
    if (!accumulates(handle->base.item))
        return MPI_T_ERR_PVAR_NO_WRITE;
    bool real = is_real(handle->base.item);
    if (!buffer || (real && !(*(const double *)buffer >= 0 && *(const double *)buffer < NANO)))
        return MPI_T_ERR_INVALID;
    update(handle);
    for (int i = 0; i < handle->count; i++)
        handle->elements[i].total = real ? (uint64_t)(((const double *)buffer)[i] * NANO)
                                         : ((const unsigned long long *)buffer)[i];
    return MPI_SUCCESS;
}

#include "api/tool_counter.inc"
