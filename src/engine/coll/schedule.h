// Schedules: the one form in which a collective algorithm is written.
//
// An algorithm lists this rank's actions in order. Sends and receives only start, and all are over
// after the next wait; copies and reductions take place at once. For a blocking call each action is
// performed as it is listed. Otherwise the list is recorded and played later, perhaps many times,
// so an algorithm never looks at the data itself. Messages between two ranks match in the order in
// which they are listed.
//
// An error stops nothing, since other ranks are waiting. Instead this rank's later messages are
// empty, which their receivers take as an error in turn.
#pragma once

#include "base/array.h"
#include "base/base.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"

typedef enum {
    WEFT_ACTION_SEND,
    WEFT_ACTION_RECEIVE,
    WEFT_ACTION_COPY,
    WEFT_ACTION_REDUCE,
    WEFT_ACTION_WAIT,
    WEFT_ACTION_DO,
} weft_verb;

typedef struct {
    weft_verb verb;
    int rank; // in the team's communicator
    union {
        struct {
            const weft_team *team;
            weft_data data;
        } message;
        struct {
            weft_data to, from;
        } copy;
        struct {
            void *out;
            const void *a, *b;
            size_t count;
            const weft_op *op;
            const weft_type *type;
        } reduce;
        struct {
            void (*function)(void *argument);
            void *argument;
        } callback;
    };
} weft_action;

typedef struct {
    WEFT_ARRAY(weft_action) actions;
    size_t next;
    weft_request *request; // has a step ended when the last action is over
    uint64_t position;     // see weft_schedule_position
    bool persistent;
    weft_team_memory direct; // a persistent request's own, which outlasts its actions
    weft_data room;          // lent by its owner, for scratch memory; aligned to a line
    size_t room_used;
} weft_recording;

typedef struct {
    weft_team *team;           // whose ranks the actions name
    int rank, size;            // the team's
    weft_recording *recording; // NULL for a blocking call
    uint64_t number;           // of the call, among its communicator's blocking calls or the others
    int tag;
    int pending; // messages under way
    int error;
    bool lenient; // blocks are passed on by nobody, and may be shorter than their buffers
    bool starved; // there was no scratch memory, so no data may be touched
    char *reason;
    void **scratch; // blocks from the heap, each beginning with a link to the next
} weft_schedule;

// The interface of every collective's slot. A slot's first module serves every call.
typedef struct {
    weft_module module;
    // Lists the actions, for two ranks or more and a call that is not empty. Or it returns false,
    // as it then must on every rank, to pass the call to the next choice.
    bool (*list)(weft_schedule *schedule, const weft_call *call);
} weft_algorithm;

void weft_schedule_send(weft_schedule *schedule, int rank, weft_data data);
void weft_schedule_receive(weft_schedule *schedule, int rank, weft_data data);
void weft_schedule_wait(weft_schedule *schedule);

// Calls a function, which must not wait, whenever the schedule comes to this point.
void weft_schedule_do(weft_schedule *schedule, void (*function)(void *argument), void *argument);

// For such a function, which leaves work going on: until that calls the second of these, it counts
// as a message under way. The second may free the schedule.
static inline void weft_schedule_suspend(weft_schedule *schedule) {
    schedule->pending++;
}
void weft_schedule_resume(weft_schedule *schedule);

// A send, a receive and a wait.
void weft_schedule_exchange(weft_schedule *schedule, int to, weft_data out, int from, weft_data in);

// Does nothing if the two are the same.
void weft_schedule_copy(weft_schedule *schedule, weft_data to, weft_data from);

// The same, but never recorded.
void weft_schedule_copy_now(weft_schedule *schedule, weft_data to, weft_data from);

// out = a op b, with the call's operation and type. `out` may be `a` or `b`.
void weft_schedule_reduce(weft_schedule *schedule, const weft_call *call, void *out, const void *a,
                          const void *b, size_t count);

// Memory that lasts as long as the schedule: plain bytes, or the base for elements of a type.
weft_data weft_schedule_bytes(weft_schedule *schedule, size_t bytes);
void *weft_schedule_elements(weft_schedule *schedule, size_t count, const weft_type *type);

// Gives the schedule an error, with the thread's latest message. The first error stays.
void weft_schedule_fail(weft_schedule *schedule, int kind);

// Fails it because `rank` of the communicator gave another amount than this rank expects.
WEFT_COLD void weft_schedule_mismatch(weft_schedule *schedule, int rank, size_t given,
                                      size_t expected);

// Lists a whole collective of `team`, by the first module in `table` that serves, and waits for it.
// With no table it uses the team's, so an algorithm must not call it for its own team, whose tables
// may since have changed on some ranks.
void weft_schedule_call(weft_schedule *schedule, weft_team *team, const weft_table *table,
                        const weft_call *call);

// How many calls of any form this rank made on the communicator before this one. All ranks have the
// same number only if the program keeps the standard's order, so no result may depend on it.
static inline uint64_t weft_schedule_position(const weft_schedule *schedule) {
    if (schedule->recording)
        return schedule->recording->position;
    return schedule->number + *schedule->team->nonblocking_calls;
}

// Plays a recording from its start.
void weft_schedule_play(weft_schedule *schedule);

// Frees the schedule's memory, empties its recording, and returns its error, with the reason as the
// thread's latest message. It can then be used again.
int weft_schedule_clear(weft_schedule *schedule);

// Parts of a call's buffers.

static inline char *weft_element(const void *base, size_t index, const weft_type *type) {
    return weft_address(base, (int64_t)index * type->extent);
}

// Adjacent blocks of a buffer that has no `blocks`.
static inline weft_data weft_buffer_range(const weft_buffer *buffer, int first, int blocks) {
    return weft_data_of(weft_element(buffer->base, first * buffer->count, buffer->type),
                        blocks * buffer->count, buffer->type);
}

static inline weft_data weft_buffer_data(const weft_buffer *buffer) {
    return weft_data_of(buffer->base, buffer->count, buffer->type);
}

static inline weft_block weft_buffer_place(const weft_buffer *buffer, int index) {
    if (buffer->blocks)
        return buffer->blocks[index];
    return (weft_block){index * buffer->count * buffer->type->extent, buffer->count, buffer->type};
}

static inline weft_data weft_buffer_block(const weft_buffer *buffer, int index) {
    weft_block block = weft_buffer_place(buffer, index);
    return weft_data_of(weft_address(buffer->base, block.offset), block.count,
                        (weft_type *)block.type);
}

// The elements in the first `blocks` blocks.
static inline size_t weft_buffer_elements(const weft_buffer *buffer, int blocks) {
    if (!buffer->blocks)
        return (size_t)(buffer->count * blocks);
    size_t elements = 0;
    for (int i = 0; i < blocks; i++)
        elements += (size_t)buffer->blocks[i].count;
    return elements;
}

// A range of bytes that lie in one run.
static inline weft_data weft_data_slice(weft_data run, size_t offset, size_t bytes) {
    return weft_data_bytes(weft_address(run.base, (int64_t)offset), bytes);
}

static inline weft_buffer weft_buffer_bytes(const void *base, size_t bytes) {
    return (weft_buffer){(void *)base, (int64_t)bytes, &weft_types[WEFT_BYTE], NULL};
}

// What rules call `bytes`: the whole vector of a bcast or reduction, and otherwise one block.
static inline size_t weft_call_bytes(const weft_call *call, int ranks) {
    if (!weft_collective_sized(call->kind))
        return 0;
    const weft_buffer *buffer = call->kind == WEFT_SCATTER ? &call->receive : &call->send;
    size_t count = weft_unlikely(call->kind == WEFT_REDUCE_SCATTER)
                       ? weft_buffer_elements(buffer, ranks)
                       : (size_t)buffer->count;
    return count * (size_t)buffer->type->size;
}
