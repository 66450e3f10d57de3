// retransmit: frames arrive once and in order over a carrier that loses, repeats, reorders or
// damages packets.
//
// A session lasts as long as its carrier, and serves every link over it in turn, so one that is
// retired still drains. Its frames form a stream (transport/net/wire.h), which is cut into
// numbered segments. Each packet holds at most one, and says which have arrived the other way.
//
//   sender.c      what to send and when: loss detection, time-outs, the congestion window
//   retransmit.c  the module, packets, and the receiving side
//
// All is under weft_net_mutex, so the helper thread can send and acknowledge while the rank
// computes.
#pragma once

#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "modules/transport/net/burst.h"
#include "modules/transport/net/carrier.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/reassembly.h"

enum { WEFT_SEGMENTS = 256 }; // the most that either end holds

// A packet's frame has the checksum of its payload in word[0]. The payload starts with this.
typedef struct {
    uint64_t number, sent_at;           // of the segment that follows, if one does
    uint64_t arrived;                   // every segment below this has
    uint64_t later[WEFT_SEGMENTS / 64]; // and so has `arrived + i` for each bit i
    uint64_t limit;                     // there is room for the segments below this
    uint64_t echo;                      // the greatest `sent_at` among them all
} weft_packet;

typedef struct {
    uint32_t bytes, room;
    enum { WEFT_UNSENT, WEFT_IN_FLIGHT, WEFT_LOST } state;
    bool resent;
    weft_packet packet;
    char data[];
} weft_segment;

typedef struct {
    weft_segment *segments[WEFT_SEGMENTS]; // by number; NULL once acknowledged
    uint64_t acknowledged, sent, made;     // each is so of every segment below it
    uint64_t limit, echo;                  // the peer's latest
    unsigned in_flight, lost;

    double window, threshold; // in segments
    uint64_t reduced_at;      // losses from before this time are part of the same event
    uint64_t round_trip, deviation;
    uint64_t quiet_since;
    unsigned timeouts; // since anything was acknowledged
    double loss;       // a moving average, over packets
} weft_sender;

typedef struct weft_session {
    weft_link link;
    weft_contact *carrier;
    weft_channel *channel; // NULL until a link is opened
    weft_burst burst;
    weft_sender out;
    bool refused; // the engine has a frame waiting for room
    weft_list busy;

    weft_reassembly in;
    uint64_t echo;
    unsigned untold; // segments that have come, or been read, since the last packet left
} weft_session;

// Fills in what the receiving side has to tell, and sends the packet with `bytes` of data after it.
bool weft_session_post(weft_session *session, weft_packet *packet, size_t bytes);

void weft_sender_start(weft_sender *sender);

// Adds a frame to the stream, if there is room for all of it.
bool weft_sender_add(weft_session *session, const weft_frame *frame, const void *payload);

// Takes in what a packet acknowledges. False if that cannot be true.
bool weft_sender_hear(weft_sender *sender, const weft_packet *packet, uint64_t now);

// Sends whatever is due, and says whether time alone could make more so.
bool weft_sender_run(weft_session *session, uint64_t now);

// Counts all that is not acknowledged as never sent.
void weft_sender_rewind(weft_sender *sender);
