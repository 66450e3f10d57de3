#include "engine/coll/intercomm.h"

#include "datatype/type.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/coll/team.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"

static void leaders_exchange(weft_schedule *schedule, weft_data out, weft_data in) {
    if (schedule->rank == 0)
        weft_schedule_exchange(schedule, 0, out, 0, in);
}

static void inner_bcast(weft_schedule *schedule, weft_team *inner, weft_buffer buffer) {
    weft_schedule_call(schedule, inner, NULL, &(weft_call){.kind = WEFT_BCAST, .send = buffer});
}

static weft_buffer leader_room(weft_schedule *schedule, int64_t count, weft_type *type) {
    void *base = schedule->rank ? NULL : weft_schedule_elements(schedule, count, type);
    return (weft_buffer){base, count, type, NULL};
}

// Gives the reduction of this group's first `count` elements, on its first rank.
static weft_data inner_reduce(weft_schedule *schedule, weft_team *inner, const weft_call *call,
                              int64_t count) {
    weft_call part = {.kind = WEFT_REDUCE,
                      .op = call->op,
                      .send = {call->send.base, count, call->send.type, NULL},
                      .receive = leader_room(schedule, count, call->send.type)};
    weft_schedule_call(schedule, inner, NULL, &part);
    return weft_buffer_data(&part.receive);
}

static void barrier(weft_schedule *schedule, weft_team *inner, const weft_call *call) {
    weft_schedule_call(schedule, inner, NULL, call);
    leaders_exchange(schedule, (weft_data){0}, (weft_data){0});
    weft_schedule_call(schedule, inner, NULL, call);
}

static void bcast(weft_schedule *schedule, weft_team *inner, const weft_call *call) {
    if (call->root == WEFT_ROOT) {
        weft_schedule_send(schedule, 0, weft_buffer_data(&call->send));
        return;
    }
    if (schedule->rank == 0)
        weft_schedule_receive(schedule, call->root, weft_buffer_data(&call->send));
    weft_schedule_wait(schedule);
    inner_bcast(schedule, inner, call->send);
}

static void reduce(weft_schedule *schedule, weft_team *inner, const weft_call *call) {
    if (call->root == WEFT_ROOT) {
        weft_schedule_receive(schedule, 0, weft_buffer_data(&call->receive));
        return;
    }
    weft_data sum = inner_reduce(schedule, inner, call, call->send.count);
    if (schedule->rank == 0)
        weft_schedule_send(schedule, call->root, sum);
}

static void allreduce(weft_schedule *schedule, weft_team *inner, const weft_call *call) {
    leaders_exchange(schedule, inner_reduce(schedule, inner, call, call->send.count),
                     weft_buffer_data(&call->receive));
    inner_bcast(schedule, inner, call->receive);
}

static void reduce_scatter(weft_schedule *schedule, weft_team *inner, const weft_call *call) {
    int64_t count = (int64_t)weft_buffer_elements(&call->send, inner->size);
    weft_buffer theirs = leader_room(schedule, count, call->send.type);
    leaders_exchange(schedule, inner_reduce(schedule, inner, call, count),
                     weft_buffer_data(&theirs));
    weft_call part = {.kind = WEFT_SCATTERV, .send = call->send, .receive = call->receive};
    part.send.base = theirs.base;
    weft_schedule_call(schedule, inner, NULL, &part);
}

static void allgather(weft_schedule *schedule, weft_team *inner, const weft_call *call) {
    size_t each = weft_buffer_data(&call->send).bytes;
    weft_data ours = weft_schedule_bytes(schedule, schedule->rank ? 0 : each * inner->size);
    weft_call part = {
        .kind = WEFT_GATHER, .send = call->send, .receive = weft_buffer_bytes(ours.base, each)};
    weft_schedule_call(schedule, inner, NULL, &part);
    weft_buffer theirs = call->receive;
    theirs.count *= schedule->size;
    leaders_exchange(schedule, ours, weft_buffer_data(&theirs));
    inner_bcast(schedule, inner, theirs);
}

// These calls have no leaders: each block goes straight to its rank. An empty one is no message.

static void send_block(weft_schedule *schedule, int rank, const weft_buffer *buffer, int index) {
    weft_data data = weft_buffer_block(buffer, index);
    if (data.bytes)
        weft_schedule_send(schedule, rank, data);
}

static void receive_block(weft_schedule *schedule, int rank, const weft_buffer *buffer, int index) {
    weft_data data = weft_buffer_block(buffer, index);
    if (data.bytes)
        weft_schedule_receive(schedule, rank, data);
}

static void send_to_all(weft_schedule *schedule, const weft_call *call) {
    bool same_block = call->kind == WEFT_ALLGATHERV;
    for (int distance = 0; distance < schedule->size; distance++) {
        int rank = (schedule->rank + distance) % schedule->size;
        send_block(schedule, rank, &call->send, same_block ? 0 : rank);
    }
}

static void receive_from_all(weft_schedule *schedule, const weft_call *call) {
    for (int distance = 0; distance < schedule->size; distance++) {
        int rank = (schedule->rank + distance) % schedule->size;
        receive_block(schedule, rank, &call->receive, rank);
    }
}

static void directly(weft_schedule *schedule, const weft_call *call) {
    bool gathers = call->kind == WEFT_GATHER || call->kind == WEFT_GATHERV;
    bool scatters = call->kind == WEFT_SCATTER || call->kind == WEFT_SCATTERV;
    bool is_root = call->root == WEFT_ROOT;
    schedule->lenient |= call->roomy;
    if (gathers && is_root) {
        receive_from_all(schedule, call);
    } else if (gathers) {
        send_block(schedule, call->root, &call->send, 0);
    } else if (scatters && is_root) {
        send_to_all(schedule, call);
    } else if (scatters) {
        receive_block(schedule, call->root, &call->receive, 0);
    } else {
        receive_from_all(schedule, call);
        send_to_all(schedule, call);
    }
}

void weft_schedule_intercomm(weft_schedule *schedule, weft_team *inner, const weft_call *call) {
    typedef void algorithm(weft_schedule *, weft_team *, const weft_call *);
    static algorithm *const through_leaders[WEFT_COLLECTIVES] = {
        [WEFT_BARRIER] = barrier,     [WEFT_BCAST] = bcast,
        [WEFT_REDUCE] = reduce,       [WEFT_ALLREDUCE] = allreduce,
        [WEFT_ALLGATHER] = allgather, [WEFT_REDUCE_SCATTER] = reduce_scatter};
    if (call->root == WEFT_PROC_NULL)
        return;
    schedule->rank = schedule->team->rank;
    schedule->size = schedule->team->size;
    if (through_leaders[call->kind])
        through_leaders[call->kind](schedule, inner, call);
    else
        directly(schedule, call);
    weft_schedule_wait(schedule);
}
