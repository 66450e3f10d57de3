#include "base/checksum.h"
#include "engine/channel.h"
#include "engine/progress.h"
#include "modules/reliability/retransmit/session.h"

enum {
    ROOM = 64 * 1024 + 1024, // a frame must fit in far fewer than WEFT_SEGMENTS small segments
    TICK = WEFT_MILLISECOND,
    TELL_AFTER = 16,        // segments; fewer are told of with the next packet, turn or tick
    SPARE_ROOM = 16 * 1024, // the least that is worth keeping
};

_Static_assert(offsetof(weft_segment, data) == offsetof(weft_segment, packet) + sizeof(weft_packet),
               "a packet and its data are sent as one");

// Sessions that have something to send or to wait for, and those with something to deliver. The
// counts spare an idle poller the lock; they are only hints, and so relaxed.
typedef struct {
    weft_list sessions;
    _Atomic int count;
} roster;

static roster busy = {WEFT_LIST_EMPTY(busy.sessions), 0};
static roster readable = {WEFT_LIST_EMPTY(readable.sessions), 0};
static weft_timer ticker, prompt;
static bool gathered; // since the last turn; the engine's thread alone uses it
static int session_count;
static _Thread_local bool polling; // this thread runs the engine, and needs no waking

static weft_segment *spares[WEFT_SEGMENTS / 2];
static size_t spare_count;

weft_segment *weft_segment_make(size_t room) {
    bool spare = room >= SPARE_ROOM;
    weft_segment *segment = spare && spare_count
                                ? spares[--spare_count]
                                : weft_alloc(sizeof *segment + (spare ? WEFT_PACKET_BYTES : room));
    *segment = (weft_segment){.room = (uint32_t)room};
    return segment;
}

void weft_segment_drop(weft_segment **segment) {
    if ((*segment)->room >= SPARE_ROOM && spare_count < WEFT_COUNT(spares))
        spares[spare_count++] = *segment;
    else
        free(*segment);
    *segment = NULL;
}

static int count(roster *list) {
    return atomic_load_explicit(&list->count, memory_order_relaxed);
}

static void enlist(roster *list, weft_list *node) {
    if (!weft_list_empty(node))
        return;
    weft_list_append(&list->sessions, node);
    atomic_store_explicit(&list->count, count(list) + 1, memory_order_relaxed);
}

static void delist(roster *list, weft_list *node) {
    if (weft_list_empty(node))
        return;
    weft_list_move(node, NULL);
    atomic_store_explicit(&list->count, count(list) - 1, memory_order_relaxed);
}

static void wake_engine(void) {
    if (!polling)
        weft_progress_interrupt();
}

bool weft_session_post(weft_session *session, weft_packet *packet, size_t bytes) {
    weft_receiver *in = &session->in;
    packet->arrived = in->arrived;
    packet->limit = in->read + WEFT_SEGMENTS;
    packet->echo = in->echo;
    memcpy(packet->later, in->later, sizeof packet->later);
    uint32_t whole = (uint32_t)(sizeof *packet + bytes);
    weft_frame frame = {.bytes = whole,
                        .kind = WEFT_FRAME_RETRANSMIT,
                        .detail = weft_stream_check(whole),
                        .word = {weft_checksum(packet, whole, 0)}};
    if (!session->carrier->post(session->carrier, &frame, packet))
        return false;
    in->untold = 0;
    return true;
}

// Sends what is due, and tells the peer what has come if at least `enough` segments have.
static void run(weft_session *session, unsigned enough) {
    bool waiting = weft_sender_run(session, weft_now());
    if (session->in.untold >= enough)
        weft_session_post(session, &(weft_packet){0}, 0);
    if (waiting || session->in.untold) {
        enlist(&busy, &session->busy);
        weft_timer_arm(&ticker, TICK);
    } else {
        delist(&busy, &session->busy);
    }
}

static void run_all(void) {
    weft_list_each (node, &busy.sessions)
        run(WEFT_CONTAINER(node, weft_session, busy), 1);
}

void weft_retransmit_serve(void) {
    polling = true;
    gathered = false;
    weft_burst_end();
    if (!count(&busy))
        return;
    weft_net_lock();
    run_all();
    weft_net_unlock();
}

static ssize_t read_segments(weft_stream *stream, struct iovec *parts, int part_count) {
    weft_session *session = WEFT_CONTAINER(stream, weft_session, stream);
    weft_receiver *in = &session->in;
    size_t total = 0;
    weft_net_lock();
    uint64_t before = in->read;
    for (int i = 0; i < part_count; i++) {
        for (size_t filled = 0; filled < parts[i].iov_len && in->read < in->arrived;) {
            weft_segment **segment = &in->segments[in->read % WEFT_SEGMENTS];
            size_t bytes = WEFT_MIN(parts[i].iov_len - filled, (*segment)->bytes - in->offset);
            memcpy((char *)parts[i].iov_base + filled, (*segment)->data + in->offset, bytes);
            filled += bytes;
            total += bytes;
            in->offset += bytes;
            if (in->offset < (*segment)->bytes)
                break;
            weft_segment_drop(segment);
            in->offset = 0;
            in->read++;
        }
    }
    // The peer may be waiting to hear of the room.
    if (before / TELL_AFTER != in->read / TELL_AFTER) {
        in->untold++;
        run(session, TELL_AFTER);
    }
    weft_net_unlock();
    return (ssize_t)total;
}

bool weft_retransmit_deliver(void) {
    bool moved = false;
    for (int left = count(&readable); left; left--) {
        weft_net_lock();
        weft_session *session = WEFT_CONTAINER(readable.sessions.next, weft_session, readable);
        delist(&readable, &session->readable);
        weft_net_unlock();
        bool held = weft_stream_serve(&session->stream, &moved);
        weft_net_lock();
        if (held || session->in.read < session->in.arrived)
            enlist(&readable, &session->readable);
        weft_net_unlock();
    }
    if (gathered) // in answer
        weft_retransmit_serve();
    return moved;
}

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_session *session = WEFT_CONTAINER(link, weft_session, link);
    weft_net_lock();
    bool accepted = weft_sender_add(session, frame, payload);
    session->refused = !accepted;
    bool gather = accepted && frame->bytes <= WEFT_BURST_PAYLOAD &&
                  weft_burst_gathers(&session->burst) &&
                  session->out.made <= session->out.sent + 1; // and no segment is full
    if (gather) {
        (gathered ? weft_timer_arm : weft_timer_renew)(&prompt, WEFT_BURST_DELAY);
        enlist(&busy, &session->busy);
    } else if (accepted) {
        run(session, TELL_AFTER);
    }
    if (!gather || !gathered)
        weft_burst_resume();
    gathered |= gather;
    session->channel->loss = (float)session->out.loss;
    weft_net_unlock();
    return accepted;
}

static void close_link(weft_link *link) {
    (void)link;
}

static weft_session *session_of(weft_carrier *carrier) {
    if (carrier->session)
        return carrier->session;
    if (!session_count++ &&
        (weft_timer_open(&ticker, run_all) || weft_timer_open(&prompt, run_all)))
        weft_panic("%s", weft_error_text());
    weft_session *session = weft_alloc_zero(1, sizeof *session);
    session->link =
        (weft_link){.send = send_frame, .close = close_link, .room = ROOM, .piece = 64 * 1024};
    session->carrier = carrier;
    session->stream = (weft_stream){.source = read_segments, .peer = carrier->peer};
    weft_sender_start(&session->out);
    weft_list_init(&session->busy);
    weft_list_init(&session->readable);
    return carrier->session = session;
}

static void shift_down(uint64_t bits[WEFT_SEGMENTS / 64]) {
    for (int i = 0; i < WEFT_SEGMENTS / 64; i++)
        bits[i] = bits[i] >> 1 | (i + 1 < WEFT_SEGMENTS / 64 ? bits[i + 1] << 63 : 0);
}

// False if the segment is anything but the next: the sender should then hear at once.
static bool store(weft_session *session, const weft_packet *packet, size_t bytes) {
    weft_receiver *in = &session->in;
    weft_segment **slot = &in->segments[packet->number % WEFT_SEGMENTS];
    in->untold++;
    if (packet->number >= in->read + WEFT_SEGMENTS)
        return false;
    in->echo = WEFT_MAX(in->echo, packet->sent_at);
    if (packet->number < in->arrived || *slot)
        return false;
    *slot = weft_segment_make(bytes);
    (*slot)->bytes = (uint32_t)bytes;
    memcpy((*slot)->data, packet + 1, bytes);
    uint64_t ahead = packet->number - in->arrived;
    in->later[ahead / 64] |= (uint64_t)1 << ahead % 64;
    if (ahead)
        return false;
    for (; in->later[0] & 1; in->arrived++)
        shift_down(in->later);
    if (weft_list_empty(&session->readable))
        wake_engine();
    enlist(&readable, &session->readable);
    return in->arrived == packet->number + 1;
}

bool weft_retransmit_take(weft_carrier *carrier, const weft_frame *frame, const void *payload) {
    const weft_packet *packet = payload;
    if (frame->bytes < sizeof *packet || frame->bytes > WEFT_PACKET_BYTES ||
        frame->word[0] != weft_checksum(payload, frame->bytes, 0))
        return false;
    weft_session *session = session_of(carrier);
    if (!weft_sender_hear(&session->out, packet, weft_now()))
        return false;
    if (session->refused)
        wake_engine();
    session->refused = false;
    size_t bytes = frame->bytes - sizeof *packet;
    run(session, !bytes || store(session, packet, bytes) ? TELL_AFTER : 1);
    return true;
}

void weft_retransmit_resume(weft_carrier *carrier) {
    if (!carrier->session)
        return;
    weft_sender_rewind(&carrier->session->out);
    carrier->session->in.untold++;
    run(carrier->session, 1);
}

bool weft_retransmit_is_drained(const weft_carrier *carrier) {
    const weft_session *session = carrier->session;
    return !session || session->out.acknowledged == session->out.made;
}

void weft_retransmit_release(weft_carrier *carrier) {
    weft_session *session = carrier->session;
    if (!session)
        return;
    delist(&busy, &session->busy);
    delist(&readable, &session->readable);
    for (int i = 0; i < WEFT_SEGMENTS; i++) {
        free(session->out.segments[i]);
        free(session->in.segments[i]);
    }
    weft_stream_reset(&session->stream);
    free(session);
    carrier->session = NULL;
    if (--session_count)
        return;
    weft_timer_close(&ticker);
    weft_timer_close(&prompt);
    while (spare_count)
        free(spares[--spare_count]);
}

static weft_link *wrap(weft_channel *channel, const weft_transport *transport, weft_link *lower) {
    (void)transport;
    weft_net_lock();
    weft_session *session = session_of(WEFT_CONTAINER(lower, weft_carrier, link));
    session->channel = channel;
    weft_net_unlock();
    return &session->link;
}

const weft_reliability weft_reliability_retransmit = {
    .module = {.name = "retransmit",
               .summary = "Sends again whatever is lost or damaged, or cut off by a reset",
               .needs = WEFT_PACKETS,
               .provides = WEFT_RELIABLE},
    .wrap = wrap,
};
