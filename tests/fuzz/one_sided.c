// Whatever one-sided frames arrive, at a target or at an origin, nothing is touched outside the
// window or the origin's buffers.
//
// link: mpi
#include "base/base.h"
#include "datatype/op.h"
#include "datatype/type.h"
#include "engine/channel/frame.h"
#include "engine/core/data.h"
#include "engine/core/progress.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/rma/attachment.h"
#include "engine/rma/epoch.h"
#include "engine/rma/rma.h"
#include "engine/rma/target.h"
#include "engine/rma/window.h"
#include "handlers.h"
#include "modules/rma/wire.h"

enum { WINDOWS = 2, WINDOW_BYTES = 12000, RESULT_BYTES = 9000, TYPES = 4 };

// A type that overlaps itself makes an access of any length fit, which takes only time.
enum { LONGEST_ACCESS = 1 << 16 };

static weft_window *windows[WINDOWS]; // one over `memory`, and a dynamic one with parts of it
static char *memory, *results;
static weft_type *types[TYPES];
static weft_comm *self;

static void start(void) {
    start_process();
    self = weft_comm_find(WEFT_CONTEXT_SELF);
    memory = weft_alloc_zero(WINDOW_BYTES, 1);
    results = weft_alloc_zero(RESULT_BYTES, 1);
    CHECK(!weft_type_vector(5, 2, 24, &weft_types[WEFT_INT], &types[0]));
    CHECK(!weft_type_vector(3, 1, -32, &weft_types[WEFT_DOUBLE_INT], &types[1]));
    weft_block blocks[] = {{8, 2, types[0]}, {400, 3, &weft_types[WEFT_DOUBLE]}, {0, 1, types[1]}};
    CHECK(!weft_type_blocks(WEFT_COUNT(blocks), blocks, true, &types[2]));
    CHECK(!weft_type_resized(types[0], -8, 4, &types[3]));
}

static void make_windows(void) {
    weft_window_plan plans[WINDOWS] = {{WEFT_WINDOW_CREATED, memory, WINDOW_BYTES, .unit = 4},
                                       {WEFT_WINDOW_DYNAMIC, .unit = 1}};
    for (int i = 0; i < WINDOWS; i++) {
        CHECK(!weft_window_create(self, &plans[i], &windows[i]));
        CHECK(!weft_window_lock_all(windows[i], true));
    }
    CHECK(!weft_window_attach(windows[1], memory, 100));
    CHECK(!weft_window_attach(windows[1], memory + 100, 100));
    CHECK(!weft_window_attach(windows[1], memory + 300, WINDOW_BYTES - 300));
}

static weft_frame frame_of(const weft_window *window, weft_rma_detail detail, uint64_t word,
                           size_t bytes) {
    return (weft_frame){bytes, WEFT_FRAME_RMA, .detail = detail.bits,
                        .word = {window->comm->context, word}};
}

static uint64_t read_displacement(const weft_window *window) {
    return read_number() + (window->flavour == WEFT_WINDOW_DYNAMIC ? (uintptr_t)memory : 0);
}

static void deliver_any_frame(const weft_window *window) {
    static union {
        weft_rma_piece piece;
        char bytes[2 * WEFT_FRAME_ROOM];
    } payload;
    weft_rma_detail detail;
    read_bytes(&detail, sizeof detail);
    bool is_access = detail.action < WEFT_RMA_OPERAND;
    uint64_t word = is_access ? read_displacement(window) : read_number();
    size_t bytes = read_number() % sizeof payload;
    if (is_access) {
        payload.piece.total = read_number();
        payload.piece.offset = read_number();
        if (!detail.type && payload.piece.total <= INT64_MAX / 2)
            payload.piece.total %= LONGEST_ACCESS;
    } else if (detail.action == WEFT_RMA_TYPE) {
        read_bytes(&payload, bytes);
    }
    deliver(channel, frame_of(window, detail, word, bytes), &payload);
}

// A real type's encoding, perhaps with some words changed.
static void deliver_type(const weft_window *window) {
    size_t bytes;
    WEFT_SCOPED uint64_t *words = weft_type_encode(types[read_byte() % TYPES], &bytes);
    for (unsigned changes = read_byte() % 4; changes; changes--) {
        size_t place = read_byte() % (bytes / sizeof *words);
        words[place] = read_number();
    }
    weft_rma_detail detail = {.action = WEFT_RMA_TYPE};
    deliver(channel, frame_of(window, detail, bytes, bytes), words);
}

static void deliver_stray_frame(const weft_window *window) {
    static weft_channel stranger = {.peer = 1};
    weft_frame frame = frame_of(window, (weft_rma_detail){.action = WEFT_RMA_END}, 0, 0);
    CHECK(!deliver(&stranger, frame, NULL));
    frame.word[0] ^= 1;
    CHECK(!deliver(channel, frame, NULL));
}

// As an origin, so that answers are due. Results go to the end of their buffer.
static void start_fetch(weft_window *window) {
    size_t bytes = read_number() % RESULT_BYTES;
    weft_access access = {.displacement = (int64_t)read_displacement(window),
                          .type = &weft_types[WEFT_BYTE],
                          .bytes = bytes,
                          .result = weft_data_bytes(results + RESULT_BYTES - bytes, bytes),
                          .op = read_byte() % 2 ? &weft_ops[WEFT_OP_NO_OP] : NULL};
    weft_window_access(window, 0, &access);
}

static void ask_for_ack(weft_window *window) {
    weft_target *target = weft_target_of(window, 0);
    weft_target_enter(target)->end(target, WEFT_DRAIN);
    weft_target_leave(target);
}

static void take_step(void) {
    unsigned choice = read_byte();
    weft_window *window = windows[choice % WINDOWS];
    switch (choice / WINDOWS % 12) {
    case 0:
        deliver_type(window);
        break;
    case 1:
        deliver_stray_frame(window);
        break;
    case 2:
        start_fetch(window);
        break;
    case 3:
        ask_for_ack(window);
        break;
    case 4:
        feed_receive(read_number());
        break;
    case 5:
        survives(NULL, NULL, NULL);
        break;
    default:
        deliver_any_frame(window);
    }
}

// Answers all that this process is waiting for, as its peers would before a window is freed.
static void free_windows(void) {
    while (feed_receive(SIZE_MAX))
        continue;
    for (int i = 0; i < WINDOWS; i++) {
        weft_frame refused =
            frame_of(windows[i], (weft_rma_detail){.action = WEFT_RMA_RESULT}, 1, 0);
        while (deliver(channel, refused, NULL))
            continue;
        weft_window_destroy(windows[i]);
    }
    weft_progress();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!self)
        start();
    script.next = data;
    script.end = data + size;
    make_windows();
    for (int step = 0; step < MOST_STEPS && script.next < script.end; step++)
        take_step();
    free_windows();
    return 0;
}
