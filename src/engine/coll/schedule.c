#include "engine/coll/schedule.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/host/copier.h"
#include "engine/p2p/message.h"

void weft_schedule_fail(weft_schedule *schedule, int kind) {
    if (schedule->error)
        return;
    schedule->error = kind;
    schedule->reason = weft_copy_text(weft_error_text());
}

void weft_schedule_mismatch(weft_schedule *schedule, int rank, size_t given, size_t expected) {
    int kind = given > expected ? WEFT_ERR_TRUNCATE : WEFT_ERR_OTHER;
    if (given)
        weft_fail(kind,
                  "rank %d gave %zu bytes where this rank expects %zu: the counts and types of a "
                  "collective must describe the same amount on every rank",
                  rank, given, expected);
    else
        weft_fail(kind,
                  "rank %d gave nothing where this rank expects %zu bytes: the call failed "
                  "there, or its count is zero",
                  rank, expected);
    weft_schedule_fail(schedule, kind);
}

// Performing actions.

static void advance(weft_schedule *schedule);

void weft_schedule_resume(weft_schedule *schedule) {
    if (!--schedule->pending && schedule->recording)
        advance(schedule);
}

static void message_over(weft_request *request) {
    weft_schedule *schedule = request->owner;
    if (weft_unlikely(request->error))
        weft_schedule_fail(schedule, weft_request_take_error(request));
    weft_request_release(request);
    weft_schedule_resume(schedule);
}

static void receive_over(weft_request *request) {
    weft_schedule *schedule = request->owner;
    if (weft_unlikely(request->bytes < request->data.bytes) && !schedule->lenient &&
        !request->error)
        weft_schedule_mismatch(schedule, request->entry.envelope.source, request->bytes,
                               request->data.bytes);
    message_over(request);
}

WEFT_INLINE void start_send(weft_schedule *schedule, const weft_team *team, int rank,
                            weft_data data) {
    if (weft_unlikely(schedule->error) && (!schedule->lenient || schedule->starved))
        data = (weft_data){0};
    weft_request *request = weft_isend(team->comm, team->plane, rank, schedule->tag, data);
    if (weft_likely(request == &weft_request_finished))
        return;
    schedule->pending++;
    weft_request_then(request, message_over, schedule);
}

WEFT_INLINE void start_receive(weft_schedule *schedule, const weft_team *team, int rank,
                               weft_data data) {
    if (weft_unlikely(schedule->starved))
        data = (weft_data){0};
    schedule->pending++;
    weft_request_then(weft_irecv(team->comm, team->plane, rank, schedule->tag, data), receive_over,
                      schedule);
}

WEFT_INLINE void copy(weft_schedule *schedule, const weft_data *to, const weft_data *from) {
    if (weft_unlikely(schedule->starved))
        return;
    size_t bytes = WEFT_MIN(to->bytes, from->bytes);
    if (weft_unlikely(bytes < from->bytes || (bytes < to->bytes && !schedule->lenient)))
        weft_schedule_mismatch(schedule, schedule->team->comm->rank, from->bytes, to->bytes);
    if (!from->type)
        weft_block_write(to, 0, from->base, bytes);
    else if (!to->type)
        weft_data_read(from, 0, to->base, bytes);
    else
        weft_type_copy(to->base, to->type, from->base, from->type, bytes);
}

WEFT_INLINE void perform(weft_schedule *schedule, const weft_action *action) {
    switch (action->verb) {
    case WEFT_ACTION_SEND:
        start_send(schedule, action->message.team, action->rank, action->message.data);
        break;
    case WEFT_ACTION_RECEIVE:
        start_receive(schedule, action->message.team, action->rank, action->message.data);
        break;
    case WEFT_ACTION_COPY:
        copy(schedule, &action->copy.to, &action->copy.from);
        break;
    case WEFT_ACTION_REDUCE:
        // After an error the operands may be undefined, and no operation should be shown them.
        if (weft_likely(!schedule->error))
            weft_reduce_into(action->reduce.op, action->reduce.out, action->reduce.a,
                             action->reduce.b, action->reduce.count, action->reduce.type);
        break;
    case WEFT_ACTION_DO:
        action->callback.function(action->callback.argument);
        break;
    case WEFT_ACTION_WAIT: // a recording is played only as far as it need not wait
        break;
    }
}

static int take_error(weft_schedule *schedule) {
    int error = weft_fail(schedule->error, "%s", schedule->reason);
    free(schedule->reason);
    schedule->error = WEFT_OK;
    return error;
}

// Plays up to a wait that has to wait. Meanwhile it counts as a pending message itself, so that
// those which finish at once do not call it again.
static void advance(weft_schedule *schedule) {
    weft_recording *recording = schedule->recording;
    schedule->pending++;
    for (; recording->next < recording->actions.count; recording->next++) {
        const weft_action *action = &recording->actions.items[recording->next];
        if (action->verb == WEFT_ACTION_WAIT && schedule->pending > 1)
            break;
        perform(schedule, action);
    }
    if (--schedule->pending)
        return;
    if (weft_unlikely(schedule->error))
        weft_request_fail(recording->request, take_error(schedule));
    weft_request_step(recording->request); // may free the schedule
}

static void starve(weft_schedule *schedule) {
    schedule->starved = true;
    weft_schedule_fail(schedule,
                       weft_fail(WEFT_ERR_NO_MEM, "there is no memory for the collective's work"));
}

void weft_schedule_play(weft_schedule *schedule) {
    if (weft_unlikely(schedule->starved))
        starve(schedule);
    schedule->recording->next = 0;
    advance(schedule);
}

// Listing actions.

static WEFT_NOINLINE void record(weft_recording *recording, weft_action action) {
    WEFT_PUSH(recording->actions, action);
}

WEFT_INLINE void list(weft_schedule *schedule, weft_action action) {
    if (schedule->recording)
        record(schedule->recording, action);
    else
        perform(schedule, &action);
}

void weft_schedule_send(weft_schedule *schedule, int rank, weft_data data) {
    rank = weft_team_member(schedule->team, rank);
    list(schedule, (weft_action){WEFT_ACTION_SEND, rank, .message = {schedule->team, data}});
}

void weft_schedule_receive(weft_schedule *schedule, int rank, weft_data data) {
    rank = weft_team_member(schedule->team, rank);
    list(schedule, (weft_action){WEFT_ACTION_RECEIVE, rank, .message = {schedule->team, data}});
}

void weft_schedule_wait(weft_schedule *schedule) {
    if (schedule->recording)
        record(schedule->recording, (weft_action){.verb = WEFT_ACTION_WAIT});
    else
        WEFT_WAIT_FOR(schedule, !schedule->pending);
}

void weft_schedule_do(weft_schedule *schedule, void (*function)(void *argument), void *argument) {
    list(schedule, (weft_action){WEFT_ACTION_DO, .callback = {function, argument}});
}

void weft_schedule_exchange(weft_schedule *schedule, int to, weft_data out, int from,
                            weft_data in) {
    weft_schedule_send(schedule, to, out);
    weft_schedule_receive(schedule, from, in);
    weft_schedule_wait(schedule);
}

static bool is_same(const weft_data *a, const weft_data *b) {
    return a->base == b->base && a->type == b->type && a->bytes == b->bytes;
}

void weft_schedule_copy(weft_schedule *schedule, weft_data to, weft_data from) {
    if (!is_same(&to, &from))
        list(schedule, (weft_action){WEFT_ACTION_COPY, .copy = {to, from}});
}

void weft_schedule_copy_now(weft_schedule *schedule, weft_data to, weft_data from) {
    if (!is_same(&to, &from))
        copy(schedule, &to, &from);
}

void weft_schedule_reduce(weft_schedule *schedule, const weft_call *call, void *out, const void *a,
                          const void *b, size_t count) {
    if (count)
        list(schedule, (weft_action){WEFT_ACTION_REDUCE,
                                     .reduce = {out, a, b, count, call->op, call->send.type}});
}

weft_data weft_schedule_bytes(weft_schedule *schedule, size_t bytes) {
    weft_recording *recording = schedule->recording;
    if (recording && bytes < recording->room.bytes - recording->room_used) {
        weft_data part = weft_data_slice(recording->room, recording->room_used, bytes);
        recording->room_used += weft_round_up(bytes, WEFT_LINE);
        return part;
    }
    void **block = bytes < PTRDIFF_MAX / 2 ? malloc(sizeof(void *) + WEFT_LINE + bytes) : NULL;
    if (weft_unlikely(!block)) {
        starve(schedule);
        return weft_data_bytes(NULL, bytes);
    }
    *block = schedule->scratch;
    schedule->scratch = block;
    return weft_data_bytes((void *)weft_round_up((uintptr_t)(block + 1), WEFT_LINE), bytes);
}

// Users' operations may assign whole structs, so the memory covers the padding at both ends too.
void *weft_schedule_elements(weft_schedule *schedule, size_t count, const weft_type *type) {
    int64_t lowest;
    size_t span = weft_type_span(type, count, &lowest);
    size_t before = WEFT_LINE + ((uint64_t)lowest % WEFT_LINE);
    weft_data memory = weft_schedule_bytes(schedule, before + span + WEFT_LINE);
    return weft_address(memory.base, (int64_t)before - lowest);
}

int weft_schedule_clear(weft_schedule *schedule) {
    while (schedule->scratch) {
        void **block = schedule->scratch;
        schedule->scratch = *block;
        free(block);
    }
    if (schedule->recording) {
        schedule->recording->actions.count = 0;
        schedule->recording->room_used = 0;
        schedule->recording->next = 0;
    }
    schedule->starved = false;
    return weft_unlikely(schedule->error) ? take_error(schedule) : WEFT_OK;
}

// Choosing an algorithm.

// Every rank of an allgatherv knows whether any has something to give.
static bool is_void(const weft_call *call) {
    const weft_buffer *all = &call->receive;
    return call->kind == WEFT_ALLGATHERV &&
           (!all->type->size || !weft_buffer_elements(all, (int)all->count));
}

static void list_alone(weft_schedule *schedule, const weft_call *call) {
    schedule->lenient |= call->roomy;
    if (call->kind != WEFT_BARRIER && call->kind != WEFT_BCAST && call->kind != WEFT_EXSCAN)
        weft_schedule_copy(schedule, weft_buffer_block(&call->receive, 0),
                           weft_buffer_block(&call->send, 0));
}

static void list_by_table(weft_schedule *schedule, const weft_table *table, const weft_call *call,
                          size_t bytes) {
    const weft_choice *choice = table->choices;
    while (!weft_choice_covers(choice, bytes) ||
           !((const weft_algorithm *)choice->module)->list(schedule, call))
        choice++;
    if (schedule->pending || schedule->recording)
        weft_schedule_wait(schedule);
    schedule->team->latest[call->kind] = choice->module;
}

static void enter(weft_schedule *schedule, weft_team *team) {
    schedule->team = team;
    schedule->rank = team->rank;
    schedule->size = team->size;
}

void weft_schedule_call(weft_schedule *schedule, weft_team *team, const weft_table *table,
                        const weft_call *call) {
    size_t bytes = weft_call_bytes(call, team->size);
    if (!bytes && weft_collective_sized(call->kind))
        return;
    weft_team *outer = schedule->team;
    enter(schedule, team);
    bool needs_no_messages =
        team->size == 1 ? !weft_collective_is_neighbourly(call->kind) : is_void(call);
    if (weft_unlikely(needs_no_messages))
        list_alone(schedule, call);
    else
        list_by_table(schedule, table ? table : weft_team_table(team, call->kind), call, bytes);
    enter(schedule, outer);
}
