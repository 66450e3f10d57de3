// Accesses as frames on the channel, which the target carries out when it makes progress. This is
// the origin's half; serve.c has the target's.

#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/list.h"
#include "datatype/type.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/rma/exposure.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"
#include "modules/rma/bundle.h"
#include "modules/rma/wire.h"

// What bounds the copies that a flood of accesses leaves at the origin and at the target.
enum { MOST_UNSENT = 512, MOST_FETCHING = 512, MOST_BEHIND_LOCK = 256 << 10 };

enum { LONGEST_OPERAND = 128 << 10 }; // the target holds its guard for each

// Something that still has the origin's buffer: a RESULT that is due, or a long transfer.
typedef struct {
    weft_list node;
    uint64_t number;
    weft_target *target;
    weft_request *request;
    weft_data result;
    size_t offset; // in that, of a RESULT
} pending_operation;

typedef struct weft_pending_operations {
    weft_request unsent;          // has a step for each frame that has yet to leave
    weft_list fetches, transfers; // operations, oldest first
    uint64_t begun, fetching, acks_asked, acks_answered;
    bool unseen;           // something has been sent that no answer will vouch for
    bool unchecked;        // and the target may refuse it
    bool used;             // anything has been sent since an ending last asked for an ACK
    bool locking;          // no ACK has been asked for since the lock or the gate
    uint64_t lock_ack;     // the first that was
    bool lone;             // the latest flush was of one access
    uint64_t accesses;     // since then, or any other ending
    size_t behind_lock;    // bytes sent meanwhile
    const weft_type *type; // the derived type that the target has; held
} pending_operations;

// Returns where the payload goes.
static void *post(weft_target *target, weft_rma_detail detail, uint64_t word, size_t bytes) {
    pending_operations *own = target->pending;
    own->used = true;
    own->behind_lock += sizeof(weft_frame) + bytes;
    return weft_bundle_add(target, detail, word, bytes, &own->unsent);
}

bool weft_rma_open(weft_target *target) {
    if (!target->pending) {
        target->pending = weft_alloc_zero(1, sizeof(pending_operations));
        weft_list_init(&target->pending->fetches);
        weft_list_init(&target->pending->transfers);
    }
    return true;
}

static void forget_target(weft_target *target) {
    weft_bundle_discard(target);
    weft_serve_forget(target);
    if (target->pending)
        weft_type_release(target->pending->type);
    free(target->pending);
}

// Pending operations.

static pending_operation *begin_operation(weft_target *target, const weft_access *access,
                                          weft_list *list, size_t offset) {
    pending_operation *new = weft_alloc(sizeof *new);
    *new = (pending_operation){.number = target->pending->begun++,
                               .target = target,
                               .request = access->request,
                               .result = access->result,
                               .offset = offset};
    weft_list_append(list, &new->node);
    weft_type_hold(new->result.type);
    if (new->request)
        new->request->steps++;
    return new;
}

static void end_operation(pending_operation *old, bool refused) {
    weft_list_remove(&old->node);
    weft_type_release(old->result.type);
    if (old->request && refused)
        weft_request_fail(old->request, weft_target_fail_range(old->target));
    if (old->request)
        weft_request_step(old->request);
    else
        old->target->refused |= refused;
    free(old);
}

static bool none_before(const weft_list *list, uint64_t number) {
    return weft_list_empty(list) ||
           WEFT_CONTAINER(list->next, pending_operation, node)->number >= number;
}

static void transfer_ended(weft_request *moving) {
    pending_operation *ended = moving->owner;
    end_operation(ended, ended->result.bytes && !moving->bytes);
    weft_request_release(moving);
}

void weft_rma_track(weft_target *target, const weft_access *access, weft_request *moving) {
    target->pending->used = true;
    weft_request_then(moving, transfer_ended,
                      begin_operation(target, access, &target->pending->transfers, 0));
}

void weft_rma_answered(weft_target *target, const weft_frame *frame, const void *payload) {
    pending_operations *own = target->pending;
    if ((weft_rma_detail){.bits = frame->detail}.action == WEFT_RMA_ACK) {
        if (!own || own->acks_answered == own->acks_asked)
            weft_rma_malformed(target, "no acknowledgement is due");
        own->acks_answered++;
        target->refused |= frame->word[1] != 0;
        const weft_rma_bounds *bounds = payload;
        if (frame->bytes == sizeof *bounds && !target->unit) {
            target->bytes = bounds->bytes;
            target->unit = bounds->unit;
        }
        return;
    }
    if (!own || weft_list_empty(&own->fetches))
        weft_rma_malformed(target, "no result is due");
    pending_operation *due = WEFT_CONTAINER(own->fetches.next, pending_operation, node);
    if (frame->bytes > due->result.bytes - due->offset)
        weft_rma_malformed(target, "a result is longer than its buffer");
    weft_data_write(&due->result, due->offset, payload, frame->bytes);
    own->fetching--;
    end_operation(due, frame->word[1]);
}

// Synchronisation.

static void expect_ack(pending_operations *own) {
    own->acks_asked++;
    if (own->locking)
        own->lock_ack = own->acks_asked;
    own->unseen = own->unchecked = own->locking = false;
}

// A short update that asks for the flush by itself still fits in one cache line.
static void ask_for_ending(weft_target *target, weft_ending ending, bool ack) {
    weft_rma_inner *latest = weft_bundle_latest(target);
    if (ending == WEFT_FLUSH && latest && latest->detail.action == WEFT_RMA_UPDATE)
        latest->detail.action = WEFT_RMA_LAST_UPDATE;
    else
        post(target, (weft_rma_detail){{WEFT_RMA_END, ending, ack}}, target->lock, 0);
    if (!ack)
        return;
    expect_ack(target->pending);
    target->pending->used = false;
}

// Answers vouch for gets and fetches, so flushing those costs no further round trip.
void weft_rma_end(weft_target *target, weft_ending ending) {
    pending_operations *own = target->pending;
    if (ending != WEFT_FLUSH_LOCAL && own->accesses) {
        own->lone = ending == WEFT_FLUSH && own->accesses == 1;
        own->accesses = 0;
    }
    bool needs_flush = (ending == WEFT_DRAIN && own->used) || (ending == WEFT_FLUSH && own->unseen);
    if (ending == WEFT_COMPLETE)
        ask_for_ending(target, ending, own->unchecked);
    else if (ending == WEFT_UNLOCK)
        ask_for_ending(target, ending, own->unseen);
    else if (needs_flush)
        ask_for_ending(target, WEFT_FLUSH, true);
    weft_bundle_send(target);
}

// What other threads start meanwhile is not waited for.
void weft_rma_wait(weft_target *target) {
    pending_operations *own = target->pending;
    uint64_t acks = own->acks_asked, begun = own->begun;
    weft_bundle_send(target);
    WEFT_WAIT_UNTIL(own->acks_answered >= acks && none_before(&own->fetches, begun) &&
                    none_before(&own->transfers, begun) && !own->unsent.steps);
}

void weft_rma_lock(weft_target *target) {
    pending_operations *own = target->pending;
    post(target, (weft_rma_detail){.action = WEFT_RMA_LOCK}, target->lock, 0);
    own->unseen = own->locking = true;
    own->behind_lock = 0;
}

void weft_rma_hold(weft_target *target) {
    pending_operations *own = target->pending;
    post(target, (weft_rma_detail){.action = WEFT_RMA_GATE}, target->window->gate, 0);
    own->locking = true;
    own->behind_lock = 0;
}

bool weft_rma_idle(const weft_target *target) {
    const pending_operations *own = target->pending;
    return !own->unseen && own->acks_answered == own->acks_asked &&
           weft_list_empty(&own->fetches) && weft_list_empty(&own->transfers);
}

bool weft_rma_admitted(const weft_target *target) {
    const pending_operations *own = target->pending;
    return !own->locking && own->acks_answered >= own->lock_ack;
}

// Accesses.

static void keep_pace(weft_target *target) {
    pending_operations *own = target->pending;
    if (own->locking && own->behind_lock > MOST_BEHIND_LOCK) {
        ask_for_ending(target, WEFT_FLUSH, true);
        weft_rma_wait(target);
    }
    WEFT_WAIT_UNTIL(own->unsent.steps < MOST_UNSENT && own->fetching <= MOST_FETCHING);
}

static void send_type(weft_target *target, const weft_type *type) {
    pending_operations *own = target->pending;
    size_t bytes;
    WEFT_SCOPED char *encoded = weft_type_encode(type, &bytes);
    for (size_t done = 0, part; done < bytes; done += part) {
        part = WEFT_MIN(bytes - done, (size_t)WEFT_FRAME_ROOM);
        memcpy(post(target, (weft_rma_detail){.action = WEFT_RMA_TYPE}, bytes, part),
               encoded + done, part);
    }
    weft_type_hold(type);
    weft_type_release(own->type);
    own->type = type;
}

// Posts the frame that names an access, and returns where the `carried` bytes after the piece go.
static char *post_piece(weft_target *target, const weft_access *access, weft_rma_action action,
                        weft_rma_piece piece, size_t carried) {
    const weft_type *type = access->type;
    if (!type->predefined && type != target->pending->type)
        send_type(target, type);
    int copying = access->origin.bytes ? WEFT_OP_REPLACE : WEFT_OP_NO_OP;
    weft_rma_detail detail = {{action, access->op ? access->op->index : copying,
                               type->predefined ? weft_type_index(type) : 0}};
    weft_rma_piece *place = post(target, detail, access->displacement, sizeof piece + carried);
    *place = piece;
    return (char *)(place + 1);
}

static weft_request *send_operand(weft_target *target, const weft_access *access) {
    weft_channel *channel = target->channel;
    weft_request *moving = weft_request_create(&weft_plain_class, NULL);
    weft_request_set_data(moving, access->origin);
    size_t piece = weft_update_piece(
        access->type, WEFT_MIN(weft_channel_whole(channel), (size_t)LONGEST_OPERAND));
    for (size_t done = 0; done < access->bytes; done += piece) {
        weft_frame frame = weft_rma_frame(target, (weft_rma_detail){.action = WEFT_RMA_OPERAND},
                                          done, WEFT_MIN(piece, access->bytes - done));
        weft_channel_send(channel, &frame, &moving->data, done, moving);
    }
    channel->messages++;
    channel->bytes += access->bytes;
    weft_request_step(moving);
    return moving;
}

// A put that one frame can carry is over before a rendezvous for it would have begun.
static void start_transfer(weft_target *target, const weft_access *access) {
    weft_comm *comm = target->window->comm;
    bool as_operand = access->origin.bytes && (access->op || access->bytes <= LONGEST_OPERAND);
    if (as_operand)
        target->pending->behind_lock += access->bytes;
    keep_pace(target);
    post_piece(target, access, as_operand ? WEFT_RMA_LONG_UPDATE : WEFT_RMA_LONG_COPY,
               (weft_rma_piece){access->bytes, 0}, 0);
    weft_bundle_send(target);
    weft_request *moving;
    if (as_operand)
        moving = send_operand(target, access);
    else if (access->origin.bytes)
        moving = weft_send_start(comm, WEFT_PLANE_USER, target->rank, WEFT_TAG_LONG_PUT,
                                 &access->origin, false);
    else
        moving = weft_irecv(comm, WEFT_PLANE_USER, target->rank, WEFT_TAG_LONG_GET, access->result);
    weft_rma_track(target, access, moving);
}

// Returns how many bytes of the access it covers.
static size_t send_piece(weft_target *target, const weft_access *access, size_t offset,
                         weft_rma_action action) {
    weft_rma_piece piece = {access->bytes, offset};
    size_t covered = weft_rma_piece_bytes(&piece, access->type);
    size_t operand = access->origin.bytes ? covered : 0, compared = access->compare ? covered : 0;
    char *payload = post_piece(target, access, action, piece, operand + compared);
    weft_data_read(&access->origin, offset, payload, operand);
    weft_copy(payload + operand, access->compare, compared);
    target->channel->messages += operand != 0;
    target->channel->bytes += operand;
    if (access->result.bytes) {
        begin_operation(target, access, &target->pending->fetches, offset);
        target->pending->fetching++;
    }
    return covered;
}

// A program may compute while it has a request, or a fetch under a lock that it keeps. So those do
// not wait in the bundle, unless an earlier fetch is on its way.
static bool is_urgent(const weft_target *target, const weft_access *access) {
    bool prefetches = access->result.bytes && target->window->epoch == WEFT_LOCKED_ALL;
    return access->request || (prefetches && !target->pending->fetching);
}

static void send_pieces(weft_target *target, const weft_access *access) {
    weft_rma_action action = access->result.bytes ? WEFT_RMA_FETCH : WEFT_RMA_UPDATE;
    for (size_t done = 0; done < access->bytes;) {
        keep_pace(target);
        done += send_piece(target, access, done, access->compare ? WEFT_RMA_SWAP : action);
    }
}

// A program that flushed after one access will probably do so again. If such an access leaves
// before its flush, it takes the request for the ACK along.
void weft_rma_access(weft_target *target, const weft_access *access) {
    pending_operations *own = target->pending;
    bool fetching = access->result.bytes, is_long = access->bytes > WEFT_RMA_PIECE;
    bool urgent = is_long || is_urgent(target, access);
    if (is_long && !(fetching && access->op))
        start_transfer(target, access);
    else
        send_pieces(target, access);
    own->unseen |= !fetching;
    own->unchecked |= !fetching && !access->checked;
    own->accesses++;
    if (urgent && !is_long && !fetching && own->lone && own->accesses == 1)
        ask_for_ending(target, WEFT_FLUSH, true);
    if (urgent)
        weft_bundle_send(target);
}

const weft_rma weft_rma_messages = {
    .module = {.name = "messages",
               .summary = "Sends accesses through the channel, for the target to carry out"},
    .open = weft_rma_open,
    .access = weft_rma_access,
    .lock = weft_rma_lock,
    .end = weft_rma_end,
    .wait = weft_rma_wait,
    .forget = forget_target,
    .hold = weft_rma_hold};
