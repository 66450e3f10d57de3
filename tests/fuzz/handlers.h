// For fuzzing the handlers of frames: a real process, alone in its job, whose frames go to a sink,
// and which is given frames as if they had arrived. The input is read as a script.
#pragma once

#include <mpi.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/match.h"
#include "engine/p2p/message.h"
#include "fuzz.h"

enum { MOST_STEPS = 64 };

static struct { const uint8_t *next, *end; } script;

// Zeroes follow the script's end.
static inline void read_bytes(void *out, size_t bytes) {
    size_t taken = WEFT_MIN(bytes, (size_t)(script.end - script.next));
    memset(out, 0, bytes);
    memcpy(out, script.next, taken);
    script.next += taken;
}

static inline unsigned read_byte(void) {
    uint8_t byte;
    read_bytes(&byte, 1);
    return byte;
}

// Mostly small, so that it is often in range; but it can be anything.
static inline uint64_t read_number(void) {
    uint64_t number = read_byte();
    if (number == 255)
        read_bytes(&number, sizeof number);
    else if (number >= 224)
        number = (number - 224) << 9;
    return number;
}

static weft_channel *channel; // to this process itself
static void (*on_sent)(const weft_frame *frame, const void *payload);

// It reads the payload, so that the sanitizer checks where that lies.
static inline bool swallow(weft_link *link, const weft_frame *frame, const void *payload) {
    static char copy[WEFT_FRAME_ROOM * 8];
    CHECK(frame->bytes <= link->room && link->room <= sizeof copy);
    if (frame->bytes)
        memcpy(copy, payload, frame->bytes);
    if (on_sent)
        on_sent(frame, copy);
    return true;
}

// A handler refuses a frame by ending the job. Here it comes back to whoever delivered the frame.
static jmp_buf *refusal;

static inline void on_panic(const char *message) {
    if (refusal)
        longjmp(*refusal, 1);
    fprintf(stderr, "the job was ended outside a handler: %s\n", message);
    abort();
}

static inline void start_process(void) {
    static weft_link sink = {.send = swallow};
    setenv("WEFT_PROTOCOL", "eager", 1);
    setenv("WEFT_FLOW", "none", 1);
    setenv("WEFT_RMA", "messages", 1);
    MPI_Init(NULL, NULL);
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    channel = weft_channel_to(0);
    sink.room = channel->link->room;
    sink.piece = channel->link->piece;
    channel->link = &sink;
    weft_panic_handler = on_panic;
}

// With no frame, makes progress. False if a frame was refused.
static inline bool survives(weft_channel *from, const weft_frame *frame, const void *payload) {
    jmp_buf start;
    if (setjmp(start)) {
        refusal = NULL;
        return false;
    }
    refusal = &start;
    if (frame)
        weft_deliver(&(weft_inlet){.channel = from}, frame, payload);
    else
        weft_progress();
    refusal = NULL;
    return true;
}

// The handler gets a copy with nothing after it, so that the sanitizer sees it read too far.
static inline bool deliver(weft_channel *from, weft_frame frame, const void *payload) {
    WEFT_SCOPED char *copy = weft_alloc(sizeof(uint64_t) + frame.bytes);
    if (payload)
        memcpy(copy + sizeof(uint64_t), payload, frame.bytes);
    return survives(from, &frame, copy + sizeof(uint64_t));
}

// Sends the oldest posted receive, if there is one, as many zeroes as it holds, up to `bytes`.
static inline bool feed_receive(size_t bytes) {
    static const char zeroes[WEFT_FRAME_ROOM * 2];
    if (weft_list_empty(&weft_posted.entries))
        return false;
    weft_request *receive = WEFT_CONTAINER(weft_posted.entries.next, weft_request, entry.node);
    bytes = WEFT_MIN(bytes, WEFT_MIN(receive->data.bytes, sizeof zeroes));
    weft_frame frame = {bytes, WEFT_FRAME_EAGER, .envelope = receive->entry.envelope};
    CHECK(deliver(channel, frame, zeroes));
    return true;
}
