// Numbers the calls on a communicator, holds them back while a change is being agreed, and runs or
// records their schedules.
//
// The standard has all ranks make a communicator's calls in one order. But MPICH matches blocking
// calls only with each other, and programs rely on it. So calls go in two lanes, each with its own
// numbers, tags and tables: the blocking ones, and those that make a request.
#include "engine/coll/collective.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/coll/agreement.h"
#include "engine/coll/intercomm.h"
#include "engine/coll/schedule.h"
#include "engine/coll/sequence.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

// A call's messages have its number as their tag, within the range of its lane. A persistent
// request's have a tag of their own, since requests may be started in any order.
enum { TAGS = 1 << 29, BLOCKING_TAG = 0, NONBLOCKING_TAG = TAGS, PERSISTENT_TAG = 2 * TAGS };

typedef struct {
    weft_sequence *sequence;
    weft_team team;
    weft_team *inner; // an intercommunicator's own group
} call_lane;

struct weft_collectives {
    call_lane blocking, nonblocking;
    weft_list held;       // nonblocking operations, in order
    weft_list persistent; // operations
    bool running;         // a blocking call is, in a job that can move
};

// What a short call needs besides, so that it allocates nothing when it reuses a spare operation.
enum { ROOM_BYTES = 256, LEAST_BLOCKS = 16, MOST_SPARE_ACTIONS = 64 };

// The state of a nonblocking or persistent request.
typedef struct {
    weft_call call;
    weft_schedule schedule;
    weft_recording recording;
    weft_list member;
    weft_sequence *starts; // if it is persistent
    bool held;             // its latest start
    const weft_module *module;
    char room[ROOM_BYTES + WEFT_LINE];
    size_t block_room;
    weft_block blocks[];
} operation;

static operation *spare_operation;

static void resume_calls(weft_sequence *sequence);

static void close_lane(call_lane *lane) {
    weft_sequence_close(lane->sequence);
    weft_team_clear(&lane->team);
    if (lane->inner)
        weft_team_clear(lane->inner);
    free(lane->inner);
}

static void release_collectives(weft_comm *comm) {
    close_lane(&comm->collectives->blocking);
    close_lane(&comm->collectives->nonblocking);
    free(comm->collectives);
}

static void open_teams(struct weft_collectives *state, call_lane *lane, weft_comm *comm) {
    weft_team_init(&lane->team, comm, WEFT_PLANE_COLLECTIVE);
    lane->team.blocking = &state->blocking.team;
    lane->team.nonblocking_calls = &state->nonblocking.sequence->issued;
    if (!comm->local)
        return;
    lane->inner = weft_alloc(sizeof *lane->inner);
    weft_team_init(lane->inner, comm->local, WEFT_PLANE_INNER);
    lane->inner->blocking = state->blocking.inner;
    lane->inner->nonblocking_calls = lane->team.nonblocking_calls;
}

static WEFT_NOINLINE struct weft_collectives *open_collectives(weft_comm *comm) {
    struct weft_collectives *state = weft_alloc_zero(1, sizeof *state);
    state->blocking.sequence = weft_sequence_open(comm, NULL, NULL);
    state->nonblocking.sequence = weft_sequence_open(comm, resume_calls, state);
    open_teams(state, &state->blocking, comm);
    open_teams(state, &state->nonblocking, comm);
    weft_list_init(&state->held);
    weft_list_init(&state->persistent);
    comm->release_collectives = release_collectives;
    comm->collectives = state;
    return state;
}

WEFT_INLINE struct weft_collectives *collectives_of(weft_comm *comm) {
    return weft_likely(comm->collectives) ? comm->collectives : open_collectives(comm);
}

static weft_buffer own_block(const weft_buffer *buffer, int rank) {
    weft_block block = weft_buffer_place(buffer, rank);
    return (weft_buffer){weft_address(buffer->base, block.offset), block.count,
                         (weft_type *)block.type, NULL};
}

static void resolve_in_place(weft_call *call, int rank) {
    weft_collective kind = call->kind;
    call->in_place = true;
    if (kind == WEFT_SCATTER || kind == WEFT_SCATTERV)
        call->receive = own_block(&call->send, rank);
    else if (kind == WEFT_ALLTOALL || kind == WEFT_ALLTOALLV)
        call->send = call->receive;
    else if (call->op)
        call->send.base = call->receive.base;
    else
        call->send = own_block(&call->receive, rank);
}

// Gives the call its number, and a schedule with nothing in it.
WEFT_INLINE weft_schedule begin(call_lane *lane, int first_tag, weft_call *call) {
    if (call->send.base == WEFT_IN_PLACE || call->receive.base == WEFT_IN_PLACE)
        resolve_in_place(call, lane->team.rank);
    weft_comm *comm = lane->team.comm;
    if (weft_unlikely(comm->watched) && !lane->inner)
        weft_hooks.on_collective(comm, call->kind, weft_call_bytes(call, comm->size));
    uint64_t number = lane->sequence->issued++;
    return (weft_schedule){.team = &lane->team,
                           .number = number,
                           .tag = first_tag + (int)(number % TAGS),
                           .lenient = weft_collective_is_lenient(call->kind)};
}

WEFT_INLINE void list(call_lane *lane, weft_schedule *schedule, const weft_table *table,
                      const weft_call *call) {
    if (weft_unlikely(lane->inner))
        weft_schedule_intercomm(schedule, lane->inner, call);
    else
        weft_schedule_call(schedule, &lane->team, table, call);
}

static void take_changes(call_lane *lane, uint64_t number) {
    weft_collective kind;
    weft_table table;
    while (weft_sequence_take(lane->sequence, number, &kind, &table)) {
        if (kind == WEFT_PLACEMENT)
            weft_team_relocate(lane->inner ? lane->inner : &lane->team);
        else
            weft_team_adopt(&lane->team, kind, table);
    }
}

static WEFT_NOINLINE void await_changes(call_lane *lane, uint64_t number) {
    weft_agreement_retry(lane->sequence, lane->team.comm);
    WEFT_WAIT_UNTIL(!weft_sequence_holds(lane->sequence, number));
    take_changes(lane, number);
}

// Blocking calls in a job that can move.

typedef struct weft_retreat {
    sigjmp_buf start;
    uint64_t number;
} weft_retreat;

void weft_team_wait_turn(const weft_team *team, weft_waiter *waiter) {
    weft_retreat *retreat = team->retreat;
    weft_sequence *sequence = team->comm->collectives->blocking.sequence;
    sequence->revocable = true;
    weft_wait_turn(waiter);
    bool changing = !weft_list_empty(&sequence->changes);
    if (changing)
        WEFT_WAIT_UNTIL(!weft_sequence_holds(sequence, retreat->number));
    sequence->revocable = false;
    if (changing && weft_sequence_due(sequence, retreat->number))
        siglongjmp(retreat->start, 1);
}

static void place_team(call_lane *lane, weft_schedule *schedule) {
    weft_team *team = &lane->team;
    char near = (char)(weft_comm_locality(team->comm) >= WEFT_HOST);
    weft_buffer flag = weft_buffer_bytes(&near, 1);
    list(lane, schedule, NULL,
         &(weft_call){WEFT_ALLREDUCE, .in_place = true, &weft_ops[WEFT_OP_BAND], flag, flag});
    weft_schedule_wait(schedule);
    weft_schedule_clear(schedule);
    weft_team_place(team, near ? WEFT_HOST : WEFT_REMOTE);
}

// A call that overwrites its input can begin again only if that is small enough to keep.
static WEFT_NOINLINE void run_movably(struct weft_collectives *state, weft_schedule *schedule,
                                      const weft_call *call) {
    _Alignas(WEFT_LINE) char input[256];
    weft_retreat retreat;
    retreat.number = schedule->number;
    volatile bool overwrites =
        call->in_place && (call->op || call->kind == WEFT_ALLTOALL || call->kind == WEFT_ALLTOALLV);
    weft_data operand = {0};
    if (overwrites && call->op && !call->send.blocks)
        operand = weft_buffer_data(&call->send);
    volatile bool kept =
        operand.bytes && operand.bytes <= sizeof input && call->kind != WEFT_REDUCE_SCATTER;
    if (kept)
        weft_data_read(&operand, 0, input, operand.bytes);
    state->running = true;
    if (sigsetjmp(retreat.start, false)) {
        weft_schedule_clear(schedule);
        if (kept)
            weft_data_write(&operand, 0, input, operand.bytes);
    }
    call_lane *lane = &state->blocking;
    if (!weft_list_empty(&lane->sequence->changes))
        await_changes(lane, schedule->number);
    if (lane->team.unplaced && lane->team.size > 1)
        place_team(lane, schedule);
    lane->team.retreat = !overwrites || kept ? &retreat : NULL;
    list(lane, schedule, NULL, call);
    lane->team.retreat = NULL;
    state->running = false;
}

// In a job that can move, only blocking calls use shared memory. So the other lane can wait for its
// next call.
void weft_collective_take_due_changes(weft_comm *comm) {
    if (!comm->collectives || comm->collectives->running)
        return;
    call_lane *lane = &comm->collectives->blocking;
    if (!weft_sequence_holds(lane->sequence, lane->sequence->issued))
        take_changes(lane, lane->sequence->issued);
}

int weft_collective_run(weft_comm *comm, weft_call *call) {
    struct weft_collectives *state = collectives_of(comm);
    call_lane *lane = &state->blocking;
    weft_schedule schedule = begin(lane, BLOCKING_TAG, call);
    if (weft_unlikely(weft_job_can_move()) && !lane->inner) {
        run_movably(state, &schedule, call);
    } else {
        if (weft_unlikely(!weft_list_empty(&lane->sequence->changes)))
            await_changes(lane, schedule.number);
        list(lane, &schedule, NULL, call);
    }
    return schedule.scratch || schedule.error ? weft_schedule_clear(&schedule) : WEFT_OK;
}

// Operations that outlive the call which made them.

static void for_each_type(const weft_buffer *buffer, void (*callback)(const weft_type *type)) {
    if (buffer->type)
        callback(buffer->type);
    for (int64_t i = 0; buffer->blocks && !buffer->type && i < buffer->count; i++)
        callback(buffer->blocks[i].type);
}

static size_t block_count(const weft_buffer *buffer) {
    return buffer->blocks ? (size_t)buffer->count : 0;
}

static void keep(weft_buffer *buffer, weft_block *room) {
    if (buffer->blocks)
        buffer->blocks = memcpy(room, buffer->blocks, block_count(buffer) * sizeof *room);
    for_each_type(buffer, weft_type_hold);
}

// Its recording has no actions, but may have room for some.
static operation *allocate_operation(size_t blocks) {
    operation *made = spare_operation;
    if (made && blocks <= made->block_room) {
        spare_operation = NULL;
        return made;
    }
    blocks = WEFT_MAX(blocks, (size_t)LEAST_BLOCKS);
    made = weft_alloc(sizeof *made + blocks * sizeof(weft_block));
    made->block_room = blocks;
    void *room = (void *)weft_round_up((uintptr_t)made->room, WEFT_LINE);
    made->recording = (weft_recording){.room = weft_data_bytes(room, ROOM_BYTES)};
    return made;
}

static void free_operation(operation *old) {
    bool is_small =
        old->block_room == LEAST_BLOCKS && old->recording.actions.room <= MOST_SPARE_ACTIONS;
    if (is_small && !spare_operation) {
        spare_operation = old;
        return;
    }
    free(old->recording.actions.items);
    free(old);
}

static operation *create_operation(const weft_request_class *class, weft_comm *comm,
                                   weft_call *call) {
    struct weft_collectives *state = collectives_of(comm);
    if (weft_unlikely(!weft_list_empty(&state->nonblocking.sequence->changes)))
        weft_agreement_retry(state->nonblocking.sequence, comm);
    weft_schedule schedule = begin(&state->nonblocking, NONBLOCKING_TAG, call);
    size_t sent = block_count(&call->send), blocks = sent + block_count(&call->receive);
    operation *made = allocate_operation(blocks);
    made->call = *call;
    made->schedule = schedule;
    made->schedule.recording = &made->recording;
    made->recording.request = weft_request_create(class, comm);
    made->recording.position = schedule.number + state->blocking.sequence->issued;
    made->recording.persistent = class->start;
    made->recording.request->state = made;
    made->starts = NULL;
    keep(&made->call.send, made->blocks);
    keep(&made->call.receive, made->blocks + sent);
    if (call->op)
        weft_op_hold(call->op);
    return made;
}

static void destroy_operation(weft_request *request) {
    operation *old = request->state;
    if (old->starts) {
        weft_sequence_close(old->starts);
        weft_list_remove(&old->member);
    }
    weft_schedule_clear(&old->schedule);
    weft_team_forget(&old->recording.direct);
    for_each_type(&old->call.send, weft_type_release);
    for_each_type(&old->call.receive, weft_type_release);
    if (old->call.op)
        weft_op_release(old->call.op);
    free_operation(old);
}

static void record(struct weft_collectives *state, operation *made, const weft_table *table) {
    const weft_module **latest = &state->nonblocking.team.latest[made->call.kind];
    *latest = NULL;
    list(&state->nonblocking, &made->schedule, table, &made->call);
    made->module = *latest;
}

// The blocking team keeps the latest module for both lanes. An empty call has none.
static void play(struct weft_collectives *state, operation *next) {
    if (next->module)
        state->blocking.team.latest[next->call.kind] = next->module;
    weft_schedule_play(&next->schedule);
}

static void launch(struct weft_collectives *state, operation *next) {
    if (weft_unlikely(!weft_list_empty(&state->nonblocking.sequence->changes)))
        take_changes(&state->nonblocking, next->schedule.number);
    record(state, next, NULL);
    play(state, next);
}

static void resume_calls(weft_sequence *sequence) {
    struct weft_collectives *state = sequence->owner;
    weft_comm *comm = weft_comm_hold(state->nonblocking.team.comm);
    while (!weft_list_empty(&state->held)) {
        operation *next = WEFT_CONTAINER(state->held.next, operation, member);
        if (weft_sequence_holds(sequence, next->schedule.number))
            break;
        weft_list_remove(&next->member);
        launch(state, next);
    }
    weft_comm_release(comm);
}

weft_request *weft_collective_start(weft_comm *comm, weft_call *call) {
    static const weft_request_class class = {.destroy = destroy_operation, .keep = true};
    operation *made = create_operation(&class, comm, call);
    weft_request *request = made->recording.request;
    struct weft_collectives *state = comm->collectives;
    if (!weft_list_empty(&state->held) ||
        weft_sequence_holds(state->nonblocking.sequence, made->schedule.number))
        weft_list_append(&state->held, &made->member);
    else
        launch(state, made);
    return request;
}

// Persistent requests.

static void resume_start(weft_sequence *starts) {
    operation *persistent = starts->owner;
    uint64_t number = starts->issued - 1;
    if (!persistent->held || weft_sequence_holds(starts, number))
        return;
    persistent->held = false;
    struct weft_collectives *state = persistent->recording.request->comm->collectives;
    weft_collective kind;
    weft_table table;
    while (weft_sequence_take(starts, number, &kind, &table)) {
        // Another slot's modules would misread the call.
        if (kind == persistent->call.kind) {
            weft_team_sift(&state->nonblocking.team, &table);
            weft_schedule_clear(&persistent->schedule);
            record(state, persistent, &table);
        }
        weft_table_clear(&table);
    }
    play(state, persistent);
}

static int start_persistent(weft_request *request) {
    operation *persistent = request->state;
    if (weft_unlikely(!weft_list_empty(&persistent->starts->changes)))
        weft_agreement_retry(persistent->starts, request->comm);
    persistent->starts->issued++;
    persistent->held = true;
    resume_start(persistent->starts);
    return WEFT_OK;
}

weft_request *weft_collective_prepare(weft_comm *comm, weft_call *call) {
    static const weft_request_class class = {
        .start = start_persistent, .destroy = destroy_operation, .keep = true};
    operation *made = create_operation(&class, comm, call);
    struct weft_collectives *state = comm->collectives;
    await_changes(&state->nonblocking, made->schedule.number);
    made->held = false;
    made->starts = weft_sequence_open(comm, resume_start, made);
    made->schedule.tag = PERSISTENT_TAG + (int)(made->starts->id % TAGS);
    weft_list_append(&state->persistent, &made->member);
    record(state, made, NULL);
    // Other ranks had made this request before they heard of a change that this rank proposed.
    const weft_table *missed = weft_sequence_coming(state->nonblocking.sequence, call->kind, true);
    if (missed)
        weft_agreement_propose(made->starts, comm, call->kind, missed, NULL);
    weft_request *request = made->recording.request;
    request->steps = 0;
    request->active = false;
    return request;
}

// Changing modules.

weft_request *weft_collective_propose(weft_comm *comm, weft_collective kind,
                                      const weft_table *table) {
    weft_request *request = weft_request_create(&weft_plain_class, comm);
    int error = WEFT_OK;
    if (comm->local && kind != WEFT_PLACEMENT)
        error = weft_fail(WEFT_ERR_COMM,
                          "an intercommunicator's collectives have no modules to choose between");
    else if (kind != WEFT_PLACEMENT)
        error = weft_agreement_check(kind, table);
    if (error) {
        weft_request_fail(request, error);
    } else {
        struct weft_collectives *state = collectives_of(comm);
        weft_agreement_propose(state->blocking.sequence, comm, kind, table, request);
        weft_agreement_propose(state->nonblocking.sequence, comm, kind, table, request);
        weft_list_each_of (operation, persistent, &state->persistent, member)
            if (persistent->call.kind == kind)
                weft_agreement_propose(persistent->starts, comm, kind, table, request);
    }
    weft_request_step(request);
    return request;
}

weft_request *weft_collective_relocate(weft_comm *comm) {
    return weft_collective_propose(comm, WEFT_PLACEMENT, &(weft_table){0});
}

const weft_table *weft_collective_table(weft_comm *comm, weft_collective kind) {
    call_lane *lane = &collectives_of(comm)->blocking;
    const weft_table *coming = weft_sequence_coming(lane->sequence, kind, false);
    return coming ? coming : weft_team_table(&lane->team, kind);
}

const weft_module *weft_collective_latest(const weft_comm *comm, weft_collective kind) {
    return comm->collectives ? comm->collectives->blocking.team.latest[kind] : NULL;
}

// For the library's own use.

int weft_barrier(weft_comm *comm) {
    return weft_collective_run(comm, &(weft_call){.kind = WEFT_BARRIER});
}

int weft_bcast(weft_comm *comm, void *buffer, size_t bytes, int root) {
    weft_call call = {.kind = WEFT_BCAST, .root = root, .send = weft_buffer_bytes(buffer, bytes)};
    return weft_collective_run(comm, &call);
}

static int run_on_bytes(weft_comm *comm, weft_collective kind, const void *out, void *in,
                        size_t bytes_each) {
    weft_call call = {.kind = kind,
                      .send = weft_buffer_bytes(out, bytes_each),
                      .receive = weft_buffer_bytes(in, bytes_each)};
    return weft_collective_run(comm, &call);
}

int weft_allgather(weft_comm *comm, const void *mine, void *all, size_t bytes_each) {
    return run_on_bytes(comm, WEFT_ALLGATHER, mine, all, bytes_each);
}

int weft_alltoall(weft_comm *comm, const void *out, void *in, size_t bytes_each) {
    return run_on_bytes(comm, WEFT_ALLTOALL, out, in, bytes_each);
}

int weft_allreduce(weft_comm *comm, const void *mine, void *result, int64_t count, weft_type *type,
                   weft_op *op) {
    weft_call call = {.kind = WEFT_ALLREDUCE,
                      .op = op,
                      .send = {(void *)mine, count, type, NULL},
                      .receive = {result, count, type, NULL}};
    return weft_collective_run(comm, &call);
}

int weft_share_failure(weft_comm *comm, int failure) {
    struct {
        int kind;
        char text[512];
    } fault = {failure, ""};
    if (failure)
        strncat(fault.text, weft_error_text(), sizeof fault.text - 1);
    int mine = failure ? comm->rank : comm->size, first;
    WEFT_TRY(weft_allreduce(comm, &mine, &first, 1, &weft_types[WEFT_INT], &weft_ops[WEFT_OP_MIN]));
    if (first == comm->size)
        return WEFT_OK;
    WEFT_TRY(weft_bcast(comm, &fault, sizeof fault, first));
    if (first == comm->rank)
        return weft_fail(fault.kind, "%s", fault.text);
    return weft_fail(fault.kind, "on rank %d: %s", first, fault.text);
}
