// Feeds bytes to a stream (modules/transport/net/wire.h) in pieces of random size, with stand-ins
// for the engine that hold some frames back and give some payloads a place.
#pragma once

#include <fcntl.h>
#include <string.h>

#include "base/base.h"
#include "base/checksum.h"
#include "check.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/peer/peer.h"
#include "modules/transport/net/wire.h"

static struct {
    const char *next;
    size_t left, largest_piece;
    uint64_t seed;
    uint64_t digest; // of the frames that were taken, in order
    size_t placed;   // how many came in their place
    char place[WEFT_WIRE_ROOM];
} feed;

static inline uint64_t digest_frame(uint64_t digest, const weft_frame *frame, const void *payload) {
    return weft_checksum(payload, frame->bytes, weft_checksum(frame, sizeof *frame, digest));
}

static ssize_t feed_source(weft_parser *parser, struct iovec *parts, int count) {
    (void)parser;
    if (!feed.left)
        return -1;
    size_t piece = random_below(&feed.seed, feed.largest_piece + 1), given = 0;
    for (int i = 0; i < count; i++) {
        CHECK(parts[i].iov_len);
        size_t bytes = WEFT_MIN(WEFT_MIN(piece - given, feed.left), parts[i].iov_len);
        memcpy(parts[i].iov_base, feed.next, bytes);
        feed.next += bytes;
        feed.left -= bytes;
        given += bytes;
    }
    return (ssize_t)given;
}

static bool feed_aside(weft_parser *parser, const weft_frame *frame, const void *payload) {
    (void)parser;
    feed.digest = digest_frame(feed.digest, frame, payload);
    return true;
}

static weft_delivery feed_handler(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    CHECK(inlet->channel == weft_peers[0].channel);
    CHECK(payload == feed.place || (uintptr_t)payload % 8 == 0);
    CHECK(frame->bytes <= WEFT_WIRE_LONG || payload == feed.place ||
          (const char *)payload - (const char *)frame == WEFT_WIRE_LONG_HEAD);
    if (!random_below(&feed.seed, 4))
        return WEFT_HELD;
    feed.placed += payload == feed.place;
    feed.digest = digest_frame(feed.digest, frame, payload);
    return WEFT_TAKEN;
}

// These two replace the engine's, for the copy of wire.c that is compiled into the test.
void *weft_frame_destination(const weft_frame *frame) {
    return frame->kind == WEFT_FRAME_DATA ? feed.place : NULL;
}

weft_delivery weft_deliver_filtered(weft_inlet *inlet, const weft_frame *frame,
                                    const void *payload) {
    return feed_handler(inlet, frame, payload);
}

// Returns WEFT_PARSER_ENDED or WEFT_PARSER_INVALID.
static inline weft_parser_state feed_stream(const void *bytes, size_t count, size_t largest_piece) {
    if (!weft_peer_count)
        weft_peers_add(1);
    for (int kind = 0; kind <= WEFT_FRAME_TAKEOVER; kind++)
        weft_frame_handlers[kind] = feed_handler;
    feed.next = bytes;
    feed.left = count;
    feed.seed = feed.largest_piece = largest_piece;
    feed.digest = feed.placed = 0;
    weft_parser parser = {.source = feed_source, .aside = feed_aside};
    weft_parser_state state;
    do
        state = weft_parser_advance(&parser);
    while (state != WEFT_PARSER_ENDED && state != WEFT_PARSER_INVALID);
    weft_parser_reset(&parser);
    return state;
}
