#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/checksum.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/slot.h"
#include "modules/reliability/retransmit/session.h"
#include "modules/transport/net/burst.h"
#include "modules/transport/net/carrier.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/reassembly.h"
#include "modules/transport/net/timers.h"
#include "modules/transport/net/wire.h"

enum {
    ROOM = 64 * 1024 + 1024, // a frame must fit in far fewer than WEFT_SEGMENTS small segments
    TELL_AFTER = 16,         // segments; fewer are told of with the next packet, turn or tick
};

_Static_assert(offsetof(weft_segment, data) == offsetof(weft_segment, packet) + sizeof(weft_packet),
               "a packet and its data are sent as one");

// Sessions that have something to send or to wait for.
static void on_busy(weft_list *member);
static weft_timers busy = {.on_tick = on_busy, .period = WEFT_MILLISECOND};

bool weft_session_post(weft_session *session, weft_packet *packet, size_t bytes) {
    weft_reassembly *in = &session->in;
    packet->arrived = in->arrived;
    packet->limit = in->read + WEFT_SEGMENTS;
    packet->echo = session->echo;
    memset(packet->later, 0, sizeof packet->later);
    weft_list_each_of (weft_stored_packet, early, &in->early, node) {
        uint64_t ahead = early->number - in->arrived;
        packet->later[ahead / 64] |= (uint64_t)1 << ahead % 64;
    }
    uint32_t whole = (uint32_t)(sizeof *packet + bytes);
    weft_frame frame = {.bytes = whole,
                        .kind = WEFT_FRAME_RETRANSMIT,
                        .detail = weft_wire_check(whole),
                        .word = {weft_checksum(packet, whole, 0)}};
    if (!session->carrier->network->post(session->carrier, &frame, packet))
        return false;
    session->untold = 0;
    return true;
}

// Sends what is due, and tells the peer what has come if at least `enough` segments have.
static void run(weft_session *session, unsigned enough) {
    bool waiting = weft_sender_run(session, weft_now());
    if (session->untold >= enough)
        weft_session_post(session, &(weft_packet){0}, 0);
    if (waiting || session->untold)
        weft_timers_add(&busy, &session->busy);
    else
        weft_timers_remove(&busy, &session->busy);
}

static void on_busy(weft_list *member) {
    run(WEFT_CONTAINER(member, weft_session, busy), 1);
}

static void write_burst(weft_burst *part) {
    run(WEFT_CONTAINER(part, weft_session, burst), 1);
}

// The peer may be waiting to hear of the room.
static void on_read(weft_reassembly *reassembly) {
    weft_session *session = WEFT_CONTAINER(reassembly, weft_session, in);
    if (reassembly->read % TELL_AFTER)
        return;
    session->untold++;
    run(session, TELL_AFTER);
}

void weft_retransmit_serve(void) {
    weft_timers_serve(&busy);
}

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_session *session = WEFT_CONTAINER(link, weft_session, link);
    WEFT_HOLD(&weft_net_mutex);
    bool accepted = weft_sender_add(session, frame, payload);
    session->refused = !accepted;
    bool gather = accepted && frame->bytes <= WEFT_BURST_PAYLOAD &&
                  weft_burst_gathers(&session->burst, frame, true) &&
                  session->out.made <= session->out.sent + 1; // and no segment is full
    if (accepted && !gather)
        run(session, TELL_AFTER);
    if (!gather)
        weft_burst_resume();
    session->channel->loss = (float)session->out.loss;
    return accepted;
}

static weft_session *session_of(weft_contact *carrier) {
    if (carrier->session)
        return carrier->session;
    weft_session *session = weft_alloc(sizeof *session);
    *session = (weft_session){.link = {.send = send_frame, .room = ROOM, .piece = 64 * 1024},
                              .carrier = carrier,
                              .burst.write = write_burst,
                              .in.on_read = on_read};
    weft_sender_start(&session->out);
    weft_reassembly_open(&session->in, carrier->peer);
    return carrier->session = session;
}

// False if the segment is anything but the next: the sender should then hear at once.
static bool store(weft_session *session, const weft_packet *packet, size_t bytes) {
    session->untold++;
    if (packet->number >= session->in.read + WEFT_SEGMENTS)
        return false;
    session->echo = WEFT_MAX(session->echo, packet->sent_at);
    return weft_reassembly_store(&session->in, packet->number, packet + 1, bytes);
}

bool weft_retransmit_take(weft_contact *carrier, const weft_frame *frame, const void *payload) {
    const weft_packet *packet = payload;
    if (frame->bytes < sizeof *packet || frame->bytes > WEFT_PACKET_BYTES ||
        frame->word[0] != weft_checksum(payload, frame->bytes, 0))
        return false;
    weft_session *session = session_of(carrier);
    if (!weft_sender_hear(&session->out, packet, weft_now()))
        return false;
    if (session->refused)
        weft_net_wake();
    session->refused = false;
    size_t bytes = frame->bytes - sizeof *packet;
    run(session, !bytes || store(session, packet, bytes) ? TELL_AFTER : 1);
    return true;
}

void weft_retransmit_resume(weft_contact *carrier) {
    if (!carrier->session)
        return;
    weft_sender_rewind(&carrier->session->out);
    carrier->session->untold++;
    run(carrier->session, 1);
}

bool weft_retransmit_is_drained(const weft_contact *carrier) {
    const weft_session *session = carrier->session;
    return !session || session->out.acknowledged == session->out.made;
}

void weft_retransmit_release(weft_contact *carrier) {
    weft_session *session = carrier->session;
    if (!session)
        return;
    for (int i = 0; i < WEFT_SEGMENTS; i++)
        free(session->out.segments[i]);
    weft_timers_remove(&busy, &session->busy);
    weft_burst_cancel(&session->burst);
    weft_reassembly_close(&session->in);
    free(session);
}

static weft_link *wrap(weft_channel *channel, const weft_transport *transport, weft_link *lower) {
    (void)transport;
    WEFT_HOLD(&weft_net_mutex);
    weft_session *session = session_of(WEFT_CONTAINER(lower, weft_contact, link));
    session->channel = channel;
    return &session->link;
}

const weft_reliability weft_reliability_retransmit = {
    .module = {.name = "retransmit",
               .summary = "Sends again whatever is lost or damaged, or cut off by a reset",
               .needs = WEFT_PACKETS,
               .provides = WEFT_RELIABLE},
    .wrap = wrap,
};
