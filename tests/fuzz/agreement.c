// Whatever notices about changes of module arrive, a communicator's calls touch only their own
// buffers. This process is rank 0 of three, and the script plays the other two.
//
// link: mpi
#include "engine/coll/agreement.h"
#include "engine/channel/frame.h"
#include "engine/coll/collective.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "handlers.h"

enum { RANKS = 3, STANDING = 2, ELEMENTS = 12, MOST_NOTICES = 1024, NOTICE_WORDS = 64 };

// The steps of agreement.c, and the places of the 32-bit words in its notices, which start with a
// context. A PAUSE has its choices after the head.
enum { PAUSE, COUNT, VERDICT };
enum { ID_WORD = 2, KIND_WORD = 5, CHOICES_WORD = 6, HEAD_BYTES = 48, CHOICE_BYTES = 24 };

typedef struct {
    weft_frame frame;
    uint32_t words[NOTICE_WORDS];
} notice;

static struct {
    notice notices[MOST_NOTICES];
    size_t count, answered;
} sent;

static weft_group *group;
static weft_comm *comm;
static weft_request *standing[STANDING]; // persistent, or NULL
static int *operands, *results;

static void keep_notice(const weft_frame *frame, const void *payload) {
    if (frame->kind != WEFT_FRAME_AGREE)
        return;
    CHECK(sent.count < MOST_NOTICES);
    notice *kept = &sent.notices[sent.count++];
    kept->frame = *frame;
    memcpy(kept->words, payload, WEFT_MIN(frame->bytes, sizeof kept->words));
}

static void start(void) {
    start_process();
    on_sent = keep_notice;
    int first = weft_peers_add(RANKS - 1);
    for (int peer = first; peer < first + RANKS - 1; peer++)
        weft_peers[peer].channel = channel;
    group = weft_group_range(0, 1, RANKS);
    operands = WEFT_NEW(int, RANKS *ELEMENTS);
    results = WEFT_NEW(int, RANKS *ELEMENTS);
}

// Plays the other ranks faithfully, until nothing is being agreed and no call is waiting.
static void settle(void) {
    while (sent.answered < sent.count) {
        notice reply = sent.notices[sent.answered++];
        if (reply.frame.detail == VERDICT)
            continue;
        reply.frame.detail++;
        reply.frame.bytes = HEAD_BYTES;
        deliver(channel, reply.frame, reply.words);
    }
    while (feed_receive(SIZE_MAX))
        continue;
}

static weft_call read_call(void) {
    static const weft_collective kinds[] = {WEFT_BARRIER,   WEFT_BCAST,   WEFT_REDUCE,
                                            WEFT_ALLREDUCE, WEFT_SCATTER, WEFT_ALLTOALL};
    weft_call call = {.kind = kinds[read_byte() % WEFT_COUNT(kinds)]};
    if (call.kind == WEFT_REDUCE || call.kind == WEFT_ALLREDUCE)
        call.op = &weft_ops[WEFT_OP_BOR];
    if (call.kind != WEFT_BARRIER)
        call.send = (weft_buffer){operands, ELEMENTS, &weft_types[WEFT_INT], NULL};
    if (call.kind != WEFT_BARRIER && call.kind != WEFT_BCAST)
        call.receive = (weft_buffer){results, ELEMENTS, &weft_types[WEFT_INT], NULL};
    return call;
}

static void propose(void) {
    weft_collective kind = read_byte() % (WEFT_PLACEMENT + 1);
    if (kind == WEFT_PLACEMENT) {
        weft_request_release(weft_collective_relocate(comm));
        return;
    }
    const weft_slot *slot = &weft_collective_slots[kind];
    weft_choice choice = {.most = SIZE_MAX, .module = slot->modules[read_byte() % slot->count]};
    weft_request_release(
        weft_collective_propose(comm, kind, &(weft_table){.count = 1, .choices = &choice}));
}

// Makes, starts or frees a persistent request.
static void use_standing(weft_request **request) {
    if (!*request) {
        weft_call call = read_call();
        settle();
        // It would wait for the answers to a postponed change. A nonblocking call does not.
        weft_request_release(weft_collective_start(comm, &(weft_call){.kind = WEFT_BARRIER}));
        settle();
        *request = weft_collective_prepare(comm, &call);
    } else if (read_byte() % 4 == 0) {
        weft_request_release(*request);
        *request = NULL;
    } else if (!(*request)->steps) {
        weft_request_take_error(*request);
        (*request)->steps = 1;
        (*request)->class->start(*request);
    }
}

// A notice that this process has sent, or else a new one for its communicator, with changes.
static void deliver_notice(void) {
    notice forged = {0};
    size_t age = read_byte();
    if (age < sent.count) {
        forged = sent.notices[sent.count - 1 - age];
    } else {
        memcpy(forged.words, &comm->context, sizeof comm->context);
        forged.words[ID_WORD] = age % (comm->sequences + 1);
        forged.words[KIND_WORD] = read_byte() % (WEFT_PLACEMENT + 1);
    }
    unsigned shape = read_byte();
    forged.words[CHOICES_WORD] = shape / 4 % 4;
    forged.frame = (weft_frame){HEAD_BYTES, WEFT_FRAME_AGREE, .detail = shape % 4};
    if (forged.frame.detail == PAUSE)
        forged.frame.bytes += forged.words[CHOICES_WORD] * CHOICE_BYTES;
    if (shape >= 240)
        forged.frame.bytes = read_byte();
    for (unsigned changes = read_byte() % 4; changes; changes--) {
        size_t place = read_byte() % (NOTICE_WORDS / 2);
        forged.words[place] = (uint32_t)(int8_t)read_byte();
    }
    deliver(channel, forged.frame, forged.words);
}

static void free_comm(void) {
    settle();
    for (int i = 0; i < STANDING; i++) {
        if (standing[i])
            weft_request_release(standing[i]);
        standing[i] = NULL;
    }
    weft_comm_release(comm);
}

static void take_step(void) {
    unsigned choice = read_byte();
    switch (choice / STANDING % 10) {
    case 0:
        propose();
        break;
    case 1: {
        weft_call call = read_call();
        weft_request_release(weft_collective_start(comm, &call));
        break;
    }
    case 2:
    case 3:
        use_standing(&standing[choice % STANDING]);
        break;
    case 4:
        settle();
        break;
    case 5:
        free_comm();
        comm = weft_comm_create(group, NULL, weft_context_mint());
        break;
    default:
        deliver_notice();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!group)
        start();
    script.next = data;
    script.end = data + size;
    sent.count = sent.answered = 0;
    comm = weft_comm_create(group, NULL, weft_context_mint());
    for (int step = 0; step < MOST_STEPS && script.next < script.end; step++) {
        if (sent.count < MOST_NOTICES / 2)
            take_step();
    }
    free_comm();
    return 0;
}
