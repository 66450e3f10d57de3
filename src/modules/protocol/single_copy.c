// The kernel copies the payload straight from the sender's memory to the receiver's.
//
// The receiver starts on the first half, and offers the second to the sender. Whichever of them is
// free first takes it: an idle sender doubles the speed, and one that computes delays nothing. A
// receiver that is sending too makes no offer, since the other has its own copying to do.
// Whatever the kernel refuses goes through the channel instead.
//
// Depending on the machine, on which cores the ranks have and on what is in their caches, the
// kernel's one copy costs from half to several times the channel's two. So, unless the user has
// asked for this protocol by WEFT_PROTOCOL, the receiver times each transfer, keeps to the cheaper
// way for each size, and tries the other now and then.
#include "base/setting.h"
#include "engine/transfer.h"

enum { LEAST_SHARED = 32 << 10, PAGE = 4096, FIRST_TRIAL = 32, RAREST_TRIAL = 1024 };

// For the sizes of one power of two, with traffic one way or both.
typedef struct {
    weft_cost kernel, channel;
    bool kernel_leads;
    unsigned transfers, interval; // since the last trial, and between trials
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
    weft_request *receive = weft_transfer_request(frame->word[0]);
    if (receive->cost && receive->missing == frame->word[1])
        weft_cost_note(receive->cost, weft_now() - receive->began, receive->bytes);
    weft_transfer_arrived(receive, frame->word[1]);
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
    return weft_host_read(receive->channel->peer, receive->data.base + offset,
                          receive->address + offset, end - offset);
}

// A new size starts with what is known of the next smaller one.
static contest *contest_for(const weft_request *receive) {
    static contest contests[2][65];
    contest *own = &contests[receive->both_ways][__builtin_clzll(receive->bytes)];
    if (!own->interval) {
        *own = own[1];
        own->interval = WEFT_MAX(own->interval, (unsigned)FIRST_TRIAL);
    }
    return own;
}

// Trials grow rarer while they change nothing. The kernel must win by a margin, since a channel is
// slower in a short trial than in steady use.
static bool kernel_is_next(contest *own) {
    bool leads = 4 * own->kernel.settled < 3 * own->channel.settled;
    if (leads != own->kernel_leads) {
        own->kernel_leads = leads;
        own->transfers = 0;
        own->interval = FIRST_TRIAL;
    }
    if (++own->transfers <= own->interval)
        return leads;
    weft_cost *tried = leads ? &own->channel : &own->kernel;
    if (own->transfers == own->interval + 1)
        *tried = (weft_cost){.settled = tried->settled};
    if (own->transfers == own->interval + WEFT_COST_SAMPLES) {
        own->transfers = 0;
        own->interval = WEFT_MIN(4 * own->interval, (unsigned)RAREST_TRIAL);
    }
    return !leads;
}

static void fetch_by_kernel(weft_request *receive) {
    size_t end = receive->bytes;
    bool read;
    if (end >= LEAST_SHARED && weft_peers[receive->channel->peer].reachable > 0 &&
        !weft_host.crowded && !receive->both_ways) {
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
    if (!read) {
        receive->cost = NULL;
        weft_transfer_pull(receive, 0, end);
        return;
    }
    if (receive->cost && end == receive->bytes)
        weft_cost_note(receive->cost, weft_now() - receive->began, end);
    weft_transfer_release(receive);
    weft_transfer_arrived(receive, end);
}

static bool fetch(weft_request *receive) {
    static int insisted = -1;
    if (insisted < 0)
        insisted = weft_setting("WEFT_PROTOCOL", NULL) != NULL;
    const weft_peer *sender = &weft_peers[receive->channel->peer];
    if (receive->data.type || sender->reachable < 0)
        return false;
    if (!insisted && sender->locality != WEFT_SELF) {
        contest *own = contest_for(receive);
        bool kernel = kernel_is_next(own);
        receive->began = weft_now();
        receive->cost = kernel ? &own->kernel : &own->channel;
        if (!kernel)
            return false;
    }
    fetch_by_kernel(receive);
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
