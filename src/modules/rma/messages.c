// Accesses as frames on the channel, which the target carries out when it makes progress. This is
// the origin's half; serve.c has the target's.

#include "engine/message.h"
#include "engine/switch.h"
#include "modules/rma/wire.h"

// What bounds the copies that a flood of accesses leaves at the origin and at the target.
enum { MOST_UNSENT = 512, MOST_FETCHING = 512, MOST_BEHIND_LOCK = 256 << 10 };

enum { LONGEST_OPERAND = 128 << 10 }; // the target holds its guard for each

// A RESULT that is due.
typedef struct {
    weft_list node;
    weft_data result;
    size_t offset;
    weft_request *request;
} fetch;

typedef struct weft_errands {
    weft_request *unsent; // has a further step for each frame that has yet to leave
    weft_list fetches, transfers;
    uint64_t fetches_asked, fetches_answered, acks_asked, acks_answered, transfers_begun;
    bool unseen;           // something has been sent that no answer will vouch for
    bool unchecked;        // and the target may refuse it
    bool used;             // anything has been sent since an ending last asked for an ACK
    bool locking;          // no ACK has been asked for since the lock
    uint64_t lock_ack;     // the first that was
    bool lone;             // the latest flush was of one access
    uint64_t accesses;     // since then, or any other ending
    size_t behind_lock;    // bytes sent meanwhile
    const weft_type *type; // the derived type that the target has; held
} errands;

// A long access that still has the origin's buffer.
typedef struct {
    weft_list node;
    uint64_t number;
    weft_target *target;
    size_t expected; // by a get
    weft_request *request;
} transfer;

static void address_frame(const weft_target *target, weft_frame *frame) {
    weft_channel *channel = target->channel;
    if (weft_unlikely(!channel->links))
        weft_channel_connect(channel);
    frame->kind = WEFT_FRAME_RMA;
    frame->filters = frame->bytes ? weft_channel_filters(channel, frame->bytes) : 0;
    frame->word[0] = target->window->comm->context;
}

void weft_rma_post(weft_target *target, weft_frame frame, const void *payload,
                   weft_request *request) {
    address_frame(target, &frame);
    weft_channel_post(target->channel, &frame, payload, request);
}

static void post(weft_target *target, uint16_t detail, uint64_t word, const void *payload,
                 size_t bytes) {
    errands *own = target->errands;
    own->used = true;
    own->behind_lock += sizeof(weft_frame) + bytes;
    weft_rma_post(target, (weft_frame){.bytes = (uint32_t)bytes, .detail = detail, .word[1] = word},
                  payload, own->unsent);
}

static bool open_target(weft_target *target) {
    if (!target->errands) {
        errands *own = target->errands = weft_alloc_zero(1, sizeof *own);
        own->unsent = weft_request_create(&weft_plain_class, NULL);
        weft_list_init(&own->fetches);
        weft_list_init(&own->transfers);
    }
    return true;
}

static void forget_target(weft_target *target) {
    errands *own = target->errands;
    weft_serve_forget(target);
    if (!own)
        return;
    if (own->type)
        weft_type_release(own->type);
    weft_request_step(own->unsent);
    weft_request_release(own->unsent);
    free(own);
}

static void expect_ack(errands *own) {
    own->acks_asked++;
    if (own->locking)
        own->lock_ack = own->acks_asked;
    own->unseen = own->unchecked = own->locking = false;
}

static void ask_for_ending(weft_target *target, weft_ending ending, bool ack) {
    post(target, weft_rma_detail(WEFT_RMA_END, ending, ack), target->lock, NULL, 0);
    if (!ack)
        return;
    expect_ack(target->errands);
    target->errands->used = false;
}

// Answers vouch for gets and fetches, so flushing those costs no further round trip.
static void end_accesses(weft_target *target, weft_ending ending) {
    errands *own = target->errands;
    if (ending != WEFT_FLUSH_LOCAL && own->accesses) {
        own->lone = ending == WEFT_FLUSH && own->accesses == 1;
        own->accesses = 0;
    }
    if (ending == WEFT_COMPLETE)
        ask_for_ending(target, ending, own->unchecked);
    else if (ending == WEFT_UNLOCK)
        ask_for_ending(target, ending, own->unseen);
    else if (ending == WEFT_DRAIN ? own->used : ending == WEFT_FLUSH && own->unseen)
        ask_for_ending(target, WEFT_FLUSH, true);
}

static bool transferred(const errands *own, uint64_t count) {
    return weft_list_empty(&own->transfers) ||
           WEFT_CONTAINER(own->transfers.next, transfer, node)->number >= count;
}

// What other threads start meanwhile is not waited for.
static void await_ending(weft_target *target) {
    errands *own = target->errands;
    uint64_t acks = own->acks_asked, fetches = own->fetches_asked, begun = own->transfers_begun;
    WEFT_WAIT_UNTIL(own->acks_answered >= acks && own->fetches_answered >= fetches &&
                    transferred(own, begun) && own->unsent->steps == 1);
}

static void ask_for_lock(weft_target *target) {
    errands *own = target->errands;
    post(target, weft_rma_detail(WEFT_RMA_LOCK, 0, 0), target->lock, NULL, 0);
    own->unseen = own->locking = true;
    own->behind_lock = 0;
}

bool weft_rma_admitted(const weft_target *target) {
    const errands *own = target->errands;
    return !own->locking && own->acks_answered >= own->lock_ack;
}

// Returns the number by which the next frame can name the type.
static int introduce(weft_target *target, const weft_type *type) {
    errands *own = target->errands;
    if (type->predefined)
        return weft_type_index(type);
    if (type == own->type)
        return 0;
    size_t bytes;
    char *encoded = weft_type_encode(type, &bytes);
    for (size_t done = 0; done < bytes; done += WEFT_FRAME_ROOM)
        post(target, weft_rma_detail(WEFT_RMA_TYPE, 0, 0), bytes, encoded + done,
             WEFT_MIN(bytes - done, (size_t)WEFT_FRAME_ROOM));
    free(encoded);
    weft_type_hold(type);
    if (own->type)
        weft_type_release(own->type);
    own->type = type;
    return 0;
}

static void keep_pace(weft_target *target) {
    errands *own = target->errands;
    if (own->locking && own->behind_lock > MOST_BEHIND_LOCK) {
        ask_for_ending(target, WEFT_FLUSH, true);
        await_ending(target);
    }
    WEFT_WAIT_UNTIL(own->unsent->steps <= MOST_UNSENT &&
                    own->fetches_asked - own->fetches_answered <= MOST_FETCHING);
}

// Ends one of the steps that an access has added to its request.
static void conclude(weft_target *target, weft_request *request, bool refused) {
    if (!request) {
        target->refused |= refused;
        return;
    }
    if (refused)
        weft_request_fail(request, weft_target_fail_range(target));
    weft_request_step(request);
}

static void transfer_ended(weft_request *message) {
    transfer *ended = message->owner;
    conclude(ended->target, ended->request, message->bytes != ended->expected);
    weft_request_release(message);
    weft_list_remove(&ended->node);
    free(ended);
}

void weft_rma_track(weft_target *target, const weft_access *access, weft_request *moving,
                    size_t expected) {
    errands *own = target->errands;
    transfer *begun = weft_alloc(sizeof *begun);
    *begun = (transfer){.number = own->transfers_begun++,
                        .target = target,
                        .expected = expected,
                        .request = access->request};
    weft_list_append(&own->transfers, &begun->node);
    own->used = true;
    if (access->request)
        access->request->steps++;
    weft_request_then(moving, transfer_ended, begun);
}

static int op_of(const weft_access *access) {
    return access->kind == WEFT_PUT   ? WEFT_OP_REPLACE
           : access->kind == WEFT_GET ? WEFT_OP_NO_OP
                                      : access->op->index;
}

static weft_request *send_operand(weft_target *target, const weft_access *access) {
    weft_channel *channel = target->channel;
    weft_request *moving = weft_request_create(&weft_plain_class, NULL);
    weft_request_set_data(moving, access->origin);
    size_t step = weft_update_step(access->type,
                                   WEFT_MIN(weft_channel_whole(channel), (size_t)LONGEST_OPERAND));
    for (size_t done = 0; done < access->bytes; done += step) {
        weft_frame frame = {.bytes = (uint32_t)WEFT_MIN(step, access->bytes - done),
                            .detail = weft_rma_detail(WEFT_RMA_OPERAND, 0, 0),
                            .word[1] = done};
        address_frame(target, &frame);
        weft_channel_send(channel, &frame, &moving->data, done, moving);
    }
    channel->messages++;
    channel->bytes += access->bytes;
    weft_request_step(moving);
    return moving;
}

static void start_transfer(weft_target *target, const weft_access *access) {
    weft_comm *comm = target->window->comm;
    weft_rma_action action = access->kind == WEFT_PUT   ? WEFT_RMA_LONG_PUT
                             : access->kind == WEFT_GET ? WEFT_RMA_LONG_GET
                                                        : WEFT_RMA_LONG_UPDATE;
    if (action == WEFT_RMA_LONG_UPDATE)
        target->errands->behind_lock += access->bytes;
    keep_pace(target);
    int type = introduce(target, access->type);
    post(target, weft_rma_detail(action, op_of(access), type), (uint64_t)access->displacement,
         &(weft_rma_piece){access->bytes, 0}, sizeof(weft_rma_piece));
    weft_request *moving;
    if (action == WEFT_RMA_LONG_PUT)
        moving = weft_send_start(comm, WEFT_PLANE_USER, target->rank, WEFT_TAG_LONG_PUT,
                                 &access->origin, false);
    else if (action == WEFT_RMA_LONG_GET)
        moving = weft_irecv(comm, WEFT_PLANE_USER, target->rank, WEFT_TAG_LONG_GET, access->result);
    else
        moving = send_operand(target, access);
    weft_rma_track(target, access, moving, action == WEFT_RMA_LONG_GET ? access->bytes : 0);
}

static void expect_result(errands *own, const weft_access *access, size_t offset) {
    fetch *due = weft_alloc(sizeof *due);
    *due = (fetch){.result = access->result, .offset = offset, .request = access->request};
    if (due->result.type)
        weft_type_hold(due->result.type);
    if (due->request)
        due->request->steps++;
    weft_list_append(&own->fetches, &due->node);
    own->fetches_asked++;
}

// Returns how many bytes of the access it covers.
static size_t send_piece(weft_target *target, const weft_access *access, size_t offset,
                         weft_rma_action action) {
    static struct {
        weft_rma_piece piece;
        char operand[WEFT_RMA_PIECE];
    } out;
    int type = introduce(target, access->type);
    out.piece = (weft_rma_piece){access->bytes, offset};
    size_t covered = weft_rma_piece_bytes(&out.piece, access->type);
    size_t carried = access->origin.bytes ? covered : 0;
    weft_data_read(&access->origin, offset, out.operand, carried);
    target->channel->messages += carried != 0;
    target->channel->bytes += carried;
    if (action == WEFT_RMA_SWAP) {
        memcpy(out.operand + covered, access->compare, covered);
        carried += covered;
    }
    if (access->result.bytes)
        expect_result(target->errands, access, offset);
    post(target, weft_rma_detail(action, op_of(access), type), (uint64_t)access->displacement, &out,
         sizeof out.piece + carried);
    return covered;
}

static void send_fetch(weft_target *target, const weft_access *access) {
    weft_rma_action action = access->compare ? WEFT_RMA_SWAP : WEFT_RMA_FETCH;
    if (access->kind == WEFT_GET && access->bytes > WEFT_RMA_PIECE) {
        start_transfer(target, access);
        return;
    }
    for (size_t done = 0; done < access->bytes; done += send_piece(target, access, done, action))
        keep_pace(target);
}

// A program that flushed after one access will probably do so again. Then the access itself asks
// for the ACK, and the flush has nothing to send.
static void send_update(weft_target *target, const weft_access *access) {
    errands *own = target->errands;
    if (access->bytes > weft_update_step(access->type, WEFT_RMA_PIECE)) {
        start_transfer(target, access);
    } else if (own->lone && !own->accesses) {
        send_piece(target, access, 0, WEFT_RMA_LONE_UPDATE);
        expect_ack(own);
        return;
    } else {
        keep_pace(target);
        send_piece(target, access, 0, WEFT_RMA_UPDATE);
    }
    own->unseen = true;
    own->unchecked |= !access->checked;
}

static void send_access(weft_target *target, const weft_access *access) {
    (access->result.bytes ? send_fetch : send_update)(target, access);
    target->errands->accesses++;
}

void weft_rma_answered(weft_target *target, const weft_frame *frame, const void *payload) {
    errands *own = target->errands;
    if (weft_rma_action_of(frame) == WEFT_RMA_ACK) {
        own->acks_answered++;
        target->refused |= frame->word[1];
        return;
    }
    fetch *due = WEFT_CONTAINER(own->fetches.next, fetch, node);
    weft_list_remove(&due->node);
    own->fetches_answered++;
    weft_data_write(&due->result, due->offset, payload, frame->bytes);
    if (due->result.type)
        weft_type_release(due->result.type);
    conclude(target, due->request, frame->word[1]);
    free(due);
}

const weft_rma weft_rma_messages = {
    .module = {.name = "messages",
               .summary = "Sends accesses through the channel, for the target to carry out"},
    .open = open_target,
    .access = send_access,
    .lock = ask_for_lock,
    .end = end_accesses,
    .wait = await_ending,
    .forget = forget_target};
