// NOLINTNEXTLINE(bugprone-suspicious-include): so that it calls the stand-ins of feed.h
#include "modules/transport/net/wire.c"

#include <string.h>

#include "base/base.h"
#include "engine/channel/frame.h"
#include "feed.h"
#include "modules/transport/net/wire.h"

static char wire[32 << 20];
static size_t used;
static uint64_t digest, seed = 1;

static void add(weft_frame_kind kind, size_t bytes) {
    static char payload[WEFT_WIRE_ROOM];
    weft_frame *frame = &(weft_frame){.bytes = (uint32_t)bytes, .kind = kind, .word = {used}};
    if (is_aside(frame))
        frame->detail = weft_wire_check(frame->bytes);
    for (size_t i = 0; i < bytes; i++)
        payload[i] = (char)random_below(&seed, 256);
    digest = digest_frame(digest, frame, payload);
    size_t end = used + weft_wire_bytes(frame);
    for (size_t done = 0; used < end;) { // in pieces of any size, as packets take it
        size_t room = random_below(&seed, 2 * weft_wire_bytes(frame));
        size_t part = weft_wire_copy(frame, payload, done, wire + used, room);
        CHECK_EQ(part, WEFT_MIN(room, end - used));
        done += part;
        used += part;
    }
}

static void start(void) {
    used = digest = 0;
    add(WEFT_FRAME_TAKEOVER, 0);
}

static void frames_survive_any_cutting(void) {
    static const weft_frame_kind kinds[] = {WEFT_FRAME_EAGER, WEFT_FRAME_DATA, WEFT_FRAME_DATA,
                                            WEFT_FRAME_TAKEOVER, WEFT_FRAME_RETRANSMIT};
    start();
    for (int i = 0; i < 300; i++)
        add(kinds[random_below(&seed, WEFT_COUNT(kinds))],
            random_below(&seed, 1 << random_below(&seed, 19)));
    add(WEFT_FRAME_EAGER, WEFT_WIRE_LONG);
    add(WEFT_FRAME_EAGER, WEFT_WIRE_LONG + 1);
    add(WEFT_FRAME_EAGER, WEFT_WIRE_ROOM);
    add(WEFT_FRAME_DATA, WEFT_WIRE_ROOM);
    for (size_t piece = 7; piece < used; piece *= 5) {
        CHECK_EQ(feed_stream(wire, used, piece), WEFT_PARSER_ENDED);
        CHECK_EQ(feed.digest, digest);
        CHECK(feed.placed);
    }
}

static void a_truncated_frame_is_not_delivered(void) {
    start();
    uint64_t before = digest;
    add(WEFT_FRAME_EAGER, 21);
    for (size_t bytes = sizeof(weft_frame); bytes < used; bytes++) {
        CHECK_EQ(feed_stream(wire, bytes, 9), WEFT_PARSER_ENDED);
        CHECK_EQ(feed.digest, before);
    }
}

static void check_refused(weft_frame bad) {
    start();
    memcpy(wire + used, &bad, sizeof bad);
    CHECK_EQ(feed_stream(wire, used + sizeof bad, 9), WEFT_PARSER_INVALID);
    CHECK_EQ(feed.digest, digest);
}

int main(void) {
    frames_survive_any_cutting();
    a_truncated_frame_is_not_delivered();
    check_refused((weft_frame){.bytes = WEFT_WIRE_ROOM + 1});
    check_refused((weft_frame){.kind = 200});
    check_refused((weft_frame){.kind = WEFT_FRAME_CONTROL}); // which has no handler here
    check_refused(
        (weft_frame){.bytes = 9, .kind = WEFT_FRAME_RETRANSMIT, .detail = weft_wire_check(8)});
    CHECK_EQ(feed_stream(&(weft_frame){0}, sizeof(weft_frame), 9), WEFT_PARSER_INVALID); // no link
    return 0;
}
