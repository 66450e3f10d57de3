// Whatever frames about changes of module arrive, a communicator's calls touch only their own
// buffers. This process is rank 0 of four, and the script plays the others. So it is the root of
// its own proposals, a relay of rank 2's, and a leaf of the rest.
//
// link: mpi
#include "engine/coll/agreement.h"

#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/channel/frame.h"
#include "engine/coll/collective.h"
#include "engine/coll/sequence.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "handlers.h"

enum { RANKS = 4, PERSISTENT = 2, ELEMENTS = 12, MOST_FRAMES = 1024, PAYLOAD_WORDS = 64 };

typedef struct {
    weft_frame frame;
    union {
        weft_agree_header header;
        uint32_t words[PAYLOAD_WORDS];
    };
} whole_frame;

static struct {
    whole_frame frames[MOST_FRAMES];
    size_t count, answered;
} sent;

static weft_group *group;
static weft_comm *comm;
static weft_request *persistent[PERSISTENT]; // persistent, or NULL
static int *operands, *results;

static void keep_frame(const weft_frame *frame, const void *payload) {
    if (frame->kind != WEFT_FRAME_AGREE)
        return;
    CHECK(sent.count < MOST_FRAMES);
    whole_frame *kept = &sent.frames[sent.count++];
    kept->frame = *frame;
    memcpy(kept->words, payload, WEFT_MIN(frame->bytes, sizeof kept->words));
}

static void start(void) {
    start_process();
    on_sent = keep_frame;
    int first = weft_peers_add(RANKS - 1);
    for (int peer = first; peer < first + RANKS - 1; peer++)
        weft_peers[peer].channel = channel;
    group = weft_group_range(0, 1, RANKS);
    operands = WEFT_NEW(int, RANKS *ELEMENTS);
    results = WEFT_NEW(int, RANKS *ELEMENTS);
}

// All peers share one channel, which takes the sender's number while its frame is handled.
static bool deliver_from(int peer, const whole_frame *whole) {
    channel->peer = peer;
    bool taken = deliver(channel, whole->frame, whole->words);
    channel->peer = 0;
    return taken;
}

// Plays the other ranks faithfully, until nothing is being agreed and no call is waiting.
static void answer_all(void) {
    while (sent.answered < sent.count) {
        whole_frame reply = sent.frames[sent.answered++];
        if (reply.frame.detail == WEFT_AGREE_VERDICT)
            continue;
        bool paused = reply.frame.detail == WEFT_AGREE_PAUSE;
        reply.frame.detail = paused ? WEFT_AGREE_COUNT : WEFT_AGREE_VERDICT;
        reply.frame.bytes = sizeof reply.header;
        reply.header.receiver_ballot = reply.header.sender_ballot;
        for (int peer = 0; peer < RANKS && !deliver_from(peer, &reply); peer++)
            continue;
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
static void use_persistent(weft_request **request) {
    if (!*request) {
        weft_call call = read_call();
        answer_all();
        // It would wait for the answers to a postponed change. A nonblocking call does not.
        weft_request_release(weft_collective_start(comm, &(weft_call){.kind = WEFT_BARRIER}));
        answer_all();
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

// A frame that this process has sent, or else a new one for its communicator or for one that it
// has not made, with changes.
static void deliver_changed_frame(void) {
    whole_frame made = {0};
    size_t age = read_byte();
    if (age < sent.count) {
        made = sent.frames[sent.count - 1 - age];
        made.header.receiver_ballot = made.header.sender_ballot;
    } else {
        made.header = (weft_agree_header){.context = comm->context + (age < 240 ? 0 : WEFT_PLANES),
                                          .sequence = age % (comm->sequences + 1),
                                          .size = RANKS};
        made.header.kind = read_byte() % (WEFT_PLACEMENT + 1);
        made.header.proposer = (int32_t)(read_byte() % RANKS);
    }
    unsigned shape = read_byte();
    made.header.choices = shape / 4 % 4;
    made.frame = (weft_frame){sizeof made.header, WEFT_FRAME_AGREE, .detail = shape % 4};
    if (made.frame.detail == WEFT_AGREE_PAUSE) {
        size_t listed = shape / 16 % 3;
        made.frame.bytes += made.header.choices * sizeof(weft_agree_choice);
        made.frame.bytes += listed * sizeof(int32_t);
    }
    if (shape >= 240)
        made.frame.bytes = read_byte();
    for (unsigned changes = read_byte() % 4; changes; changes--) {
        size_t place = read_byte() % (PAYLOAD_WORDS / 2);
        made.words[place] = (uint32_t)(int8_t)read_byte();
    }
    deliver_from((int)(read_byte() % RANKS), &made);
}

static void free_comm(void) {
    answer_all();
    for (int i = 0; i < PERSISTENT; i++) {
        if (persistent[i])
            weft_request_release(persistent[i]);
        persistent[i] = NULL;
    }
    weft_comm_release(comm);
}

static void act(void) {
    unsigned choice = read_byte();
    switch (choice / PERSISTENT % 10) {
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
        use_persistent(&persistent[choice % PERSISTENT]);
        break;
    case 4:
        answer_all();
        break;
    case 5:
        free_comm();
        comm = weft_comm_create(group, NULL, weft_context_mint());
        break;
    default:
        deliver_changed_frame();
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
        if (sent.count < MOST_FRAMES / 2)
            act();
    }
    free_comm();
    return 0;
}
