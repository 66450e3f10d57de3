// A segment is lost if a later one has arrived and it has had a round trip and a quarter to do so,
// which tolerates reordering (as in RFC 8985). If nothing at all is heard, a time-out (RFC 6298)
// sends the oldest again, and the answer shows what else is missing. The congestion window is
// Reno's. A carrier that is not lossy has all this of its own, and gets none of it.

#include "base/base.h"
#include "engine/channel/frame.h"
#include "modules/reliability/retransmit/session.h"
#include "modules/transport/net/reassembly.h"
#include "modules/transport/net/timers.h"
#include "modules/transport/net/wire.h"

enum {
    FIRST_WINDOW = 10,
    LEAST_WINDOW = 4,
    FIRST_TIMEOUT = 20 * WEFT_MILLISECOND,
    ANSWER_DELAY = 2 * WEFT_MILLISECOND, // of a peer that computes
    LONGEST_TIMEOUT = 1000 * WEFT_MILLISECOND,
    LOSS_MEMORY = 256,           // in packets
    MOST_HELD = 2 * 1024 * 1024, // bytes, for each peer
};

static weft_segment **slot(weft_sender *sender, uint64_t number) {
    return &sender->segments[number % WEFT_SEGMENTS];
}

void weft_sender_start(weft_sender *sender) {
    *sender =
        (weft_sender){.limit = WEFT_SEGMENTS, .window = FIRST_WINDOW, .threshold = WEFT_SEGMENTS};
}

// The last segment goes on filling until it is first sent, so frames that queue share packets.
static weft_segment *open_segment(weft_sender *sender, size_t room) {
    weft_segment *last = sender->made > sender->sent ? *slot(sender, sender->made - 1) : NULL;
    if (last && last->bytes < last->room && !last->packet.sent_at)
        return last;
    last = weft_block_take(sizeof *last, room);
    *last = (weft_segment){.room = (uint32_t)room, .packet.number = sender->made};
    return *slot(sender, sender->made++) = last;
}

bool weft_sender_add(weft_session *session, const weft_frame *frame, const void *payload) {
    weft_sender *sender = &session->out;
    size_t room = session->carrier->packet_bytes - sizeof(weft_packet);
    size_t most = WEFT_MIN((size_t)WEFT_SEGMENTS, MOST_HELD / room);
    if (sender->made - sender->acknowledged + weft_wire_bytes(frame) / room >= most)
        return false;
    for (size_t done = 0, part; done < weft_wire_bytes(frame); done += part) {
        weft_segment *last = open_segment(sender, room);
        part = weft_wire_copy(frame, payload, done, last->data + last->bytes,
                              last->room - last->bytes);
        last->bytes += (uint32_t)part;
    }
    return true;
}

static void set_state(weft_sender *sender, weft_segment *segment, unsigned state) {
    sender->in_flight += (state == WEFT_IN_FLIGHT) - (segment->state == WEFT_IN_FLIGHT);
    sender->lost += (state == WEFT_LOST) - (segment->state == WEFT_LOST);
    segment->state = state;
}

static void note_fate(weft_sender *sender, bool lost) {
    sender->loss += (lost - sender->loss) / LOSS_MEMORY;
}

static void acknowledge(weft_sender *sender, uint64_t number, uint64_t now) {
    weft_segment *segment = *slot(sender, number);
    if (number < sender->acknowledged || number >= sender->made || !segment)
        return;
    // A window that is not being filled has proved nothing, and so does not grow.
    if (2 * (sender->made - sender->acknowledged) >= sender->window)
        sender->window += sender->window < sender->threshold ? 1 : 1 / sender->window;
    sender->window = WEFT_MIN(sender->window, WEFT_SEGMENTS);
    sender->timeouts = 0;
    sender->quiet_since = now;
    note_fate(sender, false);
    set_state(sender, segment, WEFT_UNSENT);
    weft_block_give(segment, segment->room);
    *slot(sender, number) = NULL;
}

static void measure(weft_sender *sender, uint64_t sample) {
    if (!sender->round_trip) {
        sender->round_trip = sample;
        sender->deviation = sample / 2;
    }
    uint64_t error = WEFT_MAX(sample, sender->round_trip) - WEFT_MIN(sample, sender->round_trip);
    sender->deviation = (3 * sender->deviation + error) / 4;
    sender->round_trip = (7 * sender->round_trip + sample) / 8;
}

bool weft_sender_hear(weft_sender *sender, const weft_packet *packet, uint64_t now) {
    if (packet->arrived > sender->made)
        return false;
    if (packet->echo > sender->echo && packet->echo <= now) {
        sender->echo = packet->echo;
        measure(sender, now - packet->echo);
    }
    if (packet->limit > sender->limit) {
        sender->limit = packet->limit;
        sender->timeouts = 0;
    }
    for (; sender->acknowledged < packet->arrived; sender->acknowledged++)
        acknowledge(sender, sender->acknowledged, now);
    sender->sent = WEFT_MAX(sender->sent, sender->acknowledged);
    for (size_t word = 0; word < WEFT_COUNT(packet->later); word++)
        for (uint64_t bits = packet->later[word]; bits; bits &= bits - 1)
            acknowledge(sender, packet->arrived + 64 * word + (unsigned)__builtin_ctzll(bits), now);
    return true;
}

static void reduce_window(weft_sender *sender, uint64_t now) {
    sender->window = sender->threshold = WEFT_MAX(sender->window / 2, LEAST_WINDOW);
    sender->reduced_at = now;
}

static void find_losses(weft_sender *sender, uint64_t now) {
    for (uint64_t number = sender->acknowledged; number < sender->sent; number++) {
        weft_segment *segment = *slot(sender, number);
        if (!segment || segment->state != WEFT_IN_FLIGHT)
            continue;
        uint64_t sent_at = segment->packet.sent_at;
        if (sent_at >= sender->echo || now - sent_at < sender->round_trip * 5 / 4) {
            if (segment->resent)
                continue;
            return; // all that follow were sent later
        }
        set_state(sender, segment, WEFT_LOST);
        note_fate(sender, true);
        if (sent_at > sender->reduced_at)
            reduce_window(sender, now);
    }
}

static bool transmit(weft_session *session, weft_segment *segment) {
    weft_sender *sender = &session->out;
    uint64_t before = segment->packet.sent_at;
    segment->packet.sent_at = weft_now();
    if (!weft_session_post(session, &segment->packet, segment->bytes)) {
        segment->packet.sent_at = before;
        return false;
    }
    if (!sender->in_flight)
        sender->quiet_since = segment->packet.sent_at;
    segment->resent = before;
    set_state(sender, segment, WEFT_IN_FLIGHT);
    return true;
}

// This also probes a peer that had no room, in case the news that it now has some was lost.
static void check_timeout(weft_session *session, uint64_t now) {
    weft_sender *sender = &session->out;
    uint64_t timeout = sender->round_trip
                           ? sender->round_trip + 4 * sender->deviation + ANSWER_DELAY
                           : FIRST_TIMEOUT;
    timeout = WEFT_MIN(timeout << WEFT_MIN(sender->timeouts, 10), LONGEST_TIMEOUT);
    weft_segment *oldest = *slot(sender, sender->acknowledged);
    if (!oldest || now < sender->quiet_since + timeout || !transmit(session, oldest))
        return;
    sender->sent = WEFT_MAX(sender->sent, sender->acknowledged + 1);
    sender->quiet_since = now;
    if (sender->acknowledged < sender->limit && !sender->timeouts)
        note_fate(sender, true);
    if (sender->acknowledged < sender->limit && sender->timeouts)
        reduce_window(sender, now);
    sender->timeouts++;
}

bool weft_sender_run(weft_session *session, uint64_t now) {
    weft_sender *sender = &session->out;
    bool lossy = session->carrier->network->lossy;
    unsigned window = lossy ? (unsigned)sender->window : WEFT_SEGMENTS;
    if (lossy)
        find_losses(sender, now);
    for (uint64_t number = sender->acknowledged; sender->lost && sender->in_flight < window;
         number++) {
        weft_segment *segment = *slot(sender, number);
        if (segment && segment->state == WEFT_LOST && !transmit(session, segment))
            return true;
    }
    uint64_t end = WEFT_MIN(sender->made, sender->limit);
    for (; sender->sent < end && sender->in_flight < window; sender->sent++) {
        weft_segment *segment = *slot(sender, sender->sent);
        if (segment && !transmit(session, segment))
            return true;
    }
    if (!lossy || sender->acknowledged == sender->made)
        return false;
    check_timeout(session, now);
    return true;
}

void weft_sender_rewind(weft_sender *sender) {
    for (; sender->sent > sender->acknowledged; sender->sent--) {
        weft_segment *segment = *slot(sender, sender->sent - 1);
        if (!segment)
            continue;
        if (segment->state == WEFT_IN_FLIGHT)
            note_fate(sender, true);
        set_state(sender, segment, WEFT_UNSENT);
    }
}
