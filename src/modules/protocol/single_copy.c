// The kernel copies the payload straight from the sender's memory to the receiver's.
//
// The receiver starts on the first half, and offers the second to the sender. Whichever of them is
// free first takes it: an idle sender doubles the speed, and one that computes delays nothing.
// Whatever the kernel refuses goes through the channel instead.
//
// On some machines the kernel's one copy costs several times the channel's two. So, unless the user
// has asked for this protocol by WEFT_PROTOCOL, the receiver times both now and then for each size,
// and keeps to the cheaper.
#include <math.h>

#include "base/setting.h"
#include "engine/transfer.h"

enum { LEAST_SHARED = 32 << 10, PAGE = 4096, TRIALS = 8, TRANSFERS_PER_CONTEST = 4096 };

// For the sizes of one power of two. Costs are the least seen, in nanoseconds per byte.
typedef struct {
    unsigned transfers;
    float kernel, channel;
} contest;

// The payload of a SHARE frame, whose words are the indices of the send and the receive.
typedef struct {
    uint64_t ticket, address, offset, end;
} share;

extern const weft_protocol weft_protocol_single_copy;

// The ticket only decides who copies; frames order the bytes.
static bool take_share(weft_mailbox *receiver, uint64_t ticket) {
    return atomic_load_explicit(&receiver->share, memory_order_relaxed) == ticket &&
           atomic_compare_exchange_strong(&receiver->share, &ticket, 0);
}

static weft_delivery on_share(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    const share *offered = payload;
    weft_channel *channel = inlet->channel;
    weft_mailbox *receiver = weft_peers[channel->peer].mailbox;
    if (!receiver || !take_share(receiver, offered->ticket))
        return WEFT_TAKEN;
    weft_request *send = weft_transfer_request(frame->word[0]);
    size_t bytes = offered->end - offered->offset;
    if (weft_host_write(channel->peer, offered->address + offered->offset,
                        send->data.base + offered->offset, bytes)) {
        weft_frame copied = {.kind = WEFT_FRAME_COPIED, .word = {frame->word[1], bytes}};
        weft_channel_post(channel, &copied, NULL, send);
    } else {
        weft_transfer_push(send, frame->word[1], offered->offset, offered->end);
    }
    return WEFT_TAKEN;
}

static weft_delivery on_copied(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)inlet, (void)payload;
    weft_transfer_arrived(weft_transfer_request(frame->word[0]), frame->word[1]);
    return WEFT_TAKEN;
}

static uint64_t offer_share(weft_request *receive, size_t offset) {
    static uint64_t tickets;
    share offered = {++tickets, (uintptr_t)receive->data.base, offset, receive->bytes};
    atomic_store_explicit(&weft_host.mailbox->share, offered.ticket, memory_order_relaxed);
    weft_frame frame = {.bytes = sizeof offered,
                        .kind = WEFT_FRAME_SHARE,
                        .word = {receive->partner, receive->index}};
    weft_frame_handlers[WEFT_FRAME_COPIED] = on_copied;
    weft_channel_post(receive->channel, &frame, &offered, NULL);
    return offered.ticket;
}

static bool read_range(weft_request *receive, size_t offset, size_t end) {
    uint64_t start = receive->cost ? weft_now() : 0;
    bool read = weft_host_read(receive->channel->peer, receive->data.base + offset,
                               receive->address + offset, end - offset);
    if (receive->cost && read)
        weft_transfer_note_cost(receive->cost, start, end - offset);
    return read;
}

// In a trial, this also has the copy timed. The sender's copy into the channel is taken to cost as
// much as the receiver's out of it.
static bool kernel_is_cheaper(weft_request *receive) {
    static contest contests[64];
    static int insisted = -1;
    if (insisted < 0)
        insisted = weft_setting("WEFT_PROTOCOL", NULL) != NULL;
    if (insisted)
        return true;
    contest *own = &contests[__builtin_clzll(receive->bytes)];
    unsigned turn = own->transfers++ % TRANSFERS_PER_CONTEST;
    if (turn == 0)
        own->kernel = own->channel = INFINITY;
    if (turn >= TRIALS)
        return own->kernel <= 2 * own->channel;
    receive->cost = turn % 2 ? &own->channel : &own->kernel;
    return turn % 2 == 0;
}

static bool fetch(weft_request *receive) {
    const weft_peer *sender = &weft_peers[receive->channel->peer];
    if (receive->data.type || sender->reachable < 0 ||
        (sender->locality != WEFT_SELF && !kernel_is_cheaper(receive)))
        return false;
    size_t end = receive->bytes;
    bool read;
    if (end >= LEAST_SHARED && sender->reachable > 0 && !weft_host.crowded) {
        end = end / 2 / PAGE * PAGE;
        uint64_t ticket = offer_share(receive, end);
        read = read_range(receive, 0, end);
        if (take_share(weft_host.mailbox, ticket)) {
            read = read && read_range(receive, end, receive->bytes);
            end = receive->bytes;
        }
    } else {
        read = read_range(receive, 0, end);
    }
    if (read) {
        weft_transfer_release(receive);
        weft_transfer_arrived(receive, end);
    } else {
        weft_transfer_pull(receive, 0, end);
    }
    return true;
}

static bool announce(weft_channel *channel, weft_request *send) {
    if (send->data.type || weft_channel_filters(channel, send->data.bytes))
        return false;
    weft_frame_handlers[WEFT_FRAME_SHARE] = on_share;
    weft_transfer_announce(channel, send, &weft_protocol_single_copy, true);
    return true;
}

const weft_protocol weft_protocol_single_copy = {
    .module = {.name = "single-copy",
               .summary = "Has the kernel copy from one rank's memory to the other's",
               .needs = WEFT_SAME_HOST},
    .send = announce,
    .fetch = fetch};
