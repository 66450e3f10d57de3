// The payload is copied straight from the sender's memory to the receiver's: by the kernel, unless
// it lies in memory that the other rank can map (engine/host/memory.h).
//
// The receiver starts on the first half, and offers the second to the sender. Whichever of them is
// free first takes it: an idle sender doubles the speed, and one that computes delays nothing. A
// receiver that is sending too makes no offer, since the other has its own copying to do.
// Whatever the kernel refuses goes through the channel instead.
//
// Depending on the machine, on which cores the ranks have and on what is in their caches, that
// costs from half to several times the channel's two copies. So, unless the user has asked for this
// protocol by WEFT_PROTOCOL, the receiver has them compete (engine/core/selector.h). If both
// buffers can be mapped there is a third way: the sender writes it all.
//
// A buffer that can be mapped does not wait for a sender that computes. The receiver only *orders*
// the sender to do the work, and if that is not taken up soon, reads the buffer after all.
#include <stdatomic.h>

#include "base/base.h"
#include "base/memcheck.h"
#include "base/setting.h"
#include "engine/channel/filter.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/channel/stack.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/core/selector.h"
#include "engine/core/slot.h"
#include "engine/host/cross_memory.h"
#include "engine/host/host.h"
#include "engine/p2p/credit.h"
#include "engine/p2p/transfer.h"
#include "engine/peer/peer.h"
#include "modules/protocol/permit.h"

enum { LEAST_SHARED = 32 << 10, PAGE = 4096 };
enum { BY_CHANNEL, BY_READING, BY_WRITING };

// How a transfer's buffers lie for a direct copy.
typedef enum { PRIVATE, PRIVATE_AND_SLOW, SOURCE_MAPPED, BOTH_MAPPED, LAYOUTS } layout;

// The kernel must win by a margin, since a channel is slower in a short trial than in steady use.
static const float KERNEL_HANDICAP = 4.0f / 3;

// While the buffers are in the caches, a copy through a mapping leaves work that no trial sees.
// After reading, the sender's next stores must take each line back, which between distant cores is
// several times the copy. After writing, the receiver has yet to fetch the lines.
static const float READING_HANDICAP = 4, WRITING_HANDICAP = 1.5f;
enum { BEYOND_CACHES = 4 << 20 };

// No way is the likely winner with a mapped buffer, so the first trial comes early.
enum { FIRST_MAPPED_REST = 8 };

// Rests are counted in transfers.
static const weft_selector_rules trial_rules = {
    .warm_up = 1, .enough = {{.calls = 2}}, .rounds = 3, .first_rest = 128, .longest_rest = 4096};

// The payload of an offer or an order, whose words are the indices of the send and the receive.
// An order with no address is for the channel.
typedef struct {
    uint64_t address, offset, end;
    uint32_t ticket, unused;
} share;

extern const weft_protocol weft_protocol_single_copy;

// The ticket only decides who copies; frames order the bytes.
static bool take_share(weft_mailbox *receiver, uint32_t ticket) {
    _Atomic uint32_t *place = &receiver->tickets[ticket % WEFT_TICKETS];
    return atomic_load_explicit(place, memory_order_relaxed) == ticket &&
           atomic_compare_exchange_strong(place, &ticket, 0);
}

static bool is_open(uint32_t place) {
    return atomic_load_explicit(&weft_host.mailbox->tickets[place], memory_order_relaxed);
}

// Zero if too many are open.
static uint32_t open_ticket(void) {
    static uint32_t latest;
    uint32_t ticket = ++latest, place = ticket % WEFT_TICKETS;
    if (is_open(place))
        return 0;
    atomic_store_explicit(&weft_host.mailbox->tickets[place], ticket, memory_order_relaxed);
    return ticket;
}

static void write_share(weft_request *send, uint64_t receive, const share *wanted) {
    weft_channel *channel = send->channel;
    size_t bytes = wanted->end - wanted->offset;
    if (wanted->address && weft_cross_memory_copy(channel->peer, send->data.base + wanted->offset,
                                                  wanted->address + wanted->offset, bytes, true)) {
        weft_frame copied = {.kind = WEFT_FRAME_COPIED, .word = {receive, bytes}};
        weft_channel_post(channel, &copied, NULL, send);
    } else {
        weft_transfer_push(send, receive, wanted->offset, wanted->end);
    }
}

static bool accepts(const weft_channel *channel, const share *offered) {
    weft_mailbox *receiver = weft_peers[channel->peer].mailbox;
    // Memcheck would report any padding among the bytes that the kernel is given to write.
    bool declined = weft_under_memcheck && offered->address && !(offered->address & WEFT_IN_FILE);
    return !declined && receiver && take_share(receiver, offered->ticket);
}

static weft_delivery on_share(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    if (frame->detail != WEFT_SHARE_OFFER && frame->detail != WEFT_SHARE_ORDER) {
        weft_permit_take(inlet->channel, frame);
    } else if (accepts(inlet->channel, payload)) {
        weft_request *send = weft_transfer_request(frame->word[0]);
        write_share(send, frame->word[1], payload);
        if (frame->detail == WEFT_SHARE_ORDER)
            weft_transfer_finish_send(send);
    }
    return WEFT_TAKEN;
}

static weft_delivery on_copied(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    (void)inlet, (void)payload;
    weft_request *receive = weft_transfer_request(frame->word[0]);
    weft_mark_initialised(receive->data.base + receive->bytes - frame->word[1], frame->word[1]);
    if (receive->selector && receive->missing == frame->word[1])
        weft_selector_report(receive->selector, receive->way, weft_now() - receive->began,
                             receive->bytes);
    weft_transfer_arrived(receive, frame->word[1]);
    return WEFT_TAKEN;
}

// Asks for the bytes from `offset` on. Gives the ticket, or zero if it could not ask.
static uint32_t post_share(weft_request *receive, uint16_t detail, uint64_t address,
                           size_t offset) {
    share wanted = {
        .address = address, .offset = offset, .end = receive->bytes, .ticket = open_ticket()};
    if (!wanted.ticket)
        return 0;
    weft_frame frame = {.bytes = sizeof wanted,
                        .kind = WEFT_FRAME_SHARE,
                        .detail = detail,
                        .word = {receive->partner, receive->index}};
    weft_frame_handlers[WEFT_FRAME_COPIED] = on_copied;
    weft_channel_post(receive->channel, &frame, &wanted, NULL);
    return wanted.ticket;
}

static uint64_t own_address(const weft_request *receive) {
    return weft_cross_memory_address(receive->channel->peer, receive->data.base, receive->bytes);
}

static bool read_range(weft_request *receive, size_t offset, size_t end) {
    return weft_cross_memory_copy(receive->channel->peer, receive->data.base + offset,
                                  receive->address + offset, end - offset, false);
}

// The kernel copies with `rep movsb`, which some processors make very slowly when the target lies
// just ahead of the source within a page.
static layout layout_of(const weft_request *receive) {
    if (receive->address & WEFT_IN_FILE)
        return own_address(receive) & WEFT_IN_FILE ? BOTH_MAPPED : SOURCE_MAPPED;
    size_t ahead = ((uintptr_t)receive->data.base - receive->address) % PAGE;
    return ahead > 0 && ahead < WEFT_LINE ? PRIVATE_AND_SLOW : PRIVATE;
}

// A new size starts with what is known of the next `smaller` one, if there is any.
static weft_selector *make_selector(layout buffers, size_t bytes, const weft_selector *smaller) {
    bool mapped = buffers == SOURCE_MAPPED || buffers == BOTH_MAPPED;
    int last_way = buffers == BOTH_MAPPED ? BY_WRITING : BY_READING;
    int leader = smaller ? smaller->leader : BY_CHANNEL;
    if (mapped && bytes >= BEYOND_CACHES)
        leader = BY_READING;
    weft_selector *made = weft_alloc(sizeof *made);
    weft_selector_init(made, &trial_rules, last_way + 1, leader);
    if (!mapped) {
        made->ways[BY_READING].handicap = KERNEL_HANDICAP;
    } else if (bytes < BEYOND_CACHES) {
        made->ways[BY_READING].handicap = READING_HANDICAP;
        made->ways[BY_WRITING].handicap = WRITING_HANDICAP;
        made->rest = FIRST_MAPPED_REST;
    }
    return made;
}

// There is one for each power of two, with traffic one way and both, and for each layout.
static weft_selector *selector_for(const weft_request *receive) {
    static weft_selector *selectors[2][LAYOUTS][65];
    layout buffers = layout_of(receive);
    weft_selector **own = &selectors[receive->both_ways][buffers][__builtin_clzll(receive->bytes)];
    if (!*own)
        *own = make_selector(buffers, receive->bytes, own[1]);
    return *own;
}

// Where the sender should put its share, or zero if it should have none. The kernel would be slower
// at its half than this rank is at the whole through a mapping.
static uint64_t place_to_share(const weft_request *receive) {
    int peer = receive->channel->peer;
    if (receive->bytes < LEAST_SHARED || receive->both_ways)
        return 0;
    uint64_t address = own_address(receive);
    bool by_kernel = !(receive->address & WEFT_IN_FILE) && weft_peers[peer].kernel_copies > 0;
    return address & WEFT_IN_FILE || by_kernel ? address : 0;
}

static void fetch_directly(weft_request *receive) {
    uint64_t place = place_to_share(receive);
    size_t half = receive->bytes / 2 / PAGE * PAGE;
    uint32_t ticket = place ? post_share(receive, WEFT_SHARE_OFFER, place, half) : 0;
    size_t end = ticket ? half : receive->bytes;
    bool read = read_range(receive, 0, end);
    if (ticket && take_share(weft_host.mailbox, ticket)) {
        read = read && read_range(receive, end, receive->bytes);
        end = receive->bytes;
    }
    if (!read) {
        receive->selector = NULL;
        weft_transfer_send_cts(receive, 0, end);
        return;
    }
    if (receive->selector && end == receive->bytes)
        weft_selector_report(receive->selector, receive->way, weft_now() - receive->began, end);
    weft_transfer_send_fin(receive);
    weft_transfer_arrived(receive, end);
}

// Orders that may still be open, in the places of their tickets.
static struct order {
    weft_request *receive; // gone once the sender has taken the ticket
    uint32_t ticket;       // zero if there is no order
    uint64_t deadline;
} orders[WEFT_TICKETS];

static bool take_back_late_orders(void) {
    bool any_open = false, any_taken = false;
    uint64_t now = weft_now();
    for (uint32_t place = 0; place < WEFT_TICKETS; place++) {
        struct order *order = &orders[place];
        if (!order->ticket)
            continue;
        if (now < order->deadline) {
            any_open = true;
            continue;
        }
        bool taken_back = take_share(weft_host.mailbox, order->ticket);
        order->ticket = 0;
        if (taken_back)
            fetch_directly(order->receive);
        any_taken |= taken_back;
    }
    if (!any_open && !any_taken)
        weft_poller_remove(take_back_late_orders);
    return any_taken;
}

static bool give_order(weft_request *receive) {
    enum { PATIENCE_NS = 50000 };
    uint64_t address = receive->way == BY_WRITING ? own_address(receive) : 0;
    uint32_t ticket = post_share(receive, WEFT_SHARE_ORDER, address, 0);
    if (!ticket)
        return false;
    orders[ticket % WEFT_TICKETS] = (struct order){receive, ticket, receive->began + PATIENCE_NS};
    weft_poller_add(take_back_late_orders);
    return true;
}

static bool fetch(weft_request *receive) {
    static int insisted = -1;
    if (insisted < 0)
        insisted = weft_setting("WEFT_PROTOCOL", NULL) != NULL;
    const weft_peer *sender = &weft_peers[receive->channel->peer];
    bool mapped = receive->address & WEFT_IN_FILE;
    if (receive->data.type || (sender->kernel_copies < 0 && !mapped)) {
        weft_permit_give(receive, INT64_MAX);
        return false;
    }
    receive->way = BY_READING;
    if (!insisted && sender->locality != WEFT_SELF) {
        receive->selector = selector_for(receive);
        receive->way =
            (uint8_t)weft_selector_next(receive->selector, 1 + weft_permit_spent_before(receive));
        receive->began = weft_now();
    }
    if (receive->way == BY_CHANNEL) {
        weft_permit_give(receive, receive->selector->rest);
        if (!mapped)
            return false;
    }
    if (receive->way == BY_READING || !give_order(receive))
        fetch_directly(receive);
    return true;
}

static bool send_message(weft_channel *channel, weft_request *send) {
    const weft_data *data = &send->data;
    if (data->type || weft_channel_filters(channel, data->bytes))
        return false;
    if (!send->synchronous && weft_permit_covers(channel, data)) {
        weft_permit_spend(channel);
        weft_send_eagerly(channel, send);
        return true;
    }
    weft_frame_handlers[WEFT_FRAME_SHARE] = on_share;
    weft_rts rts = {.address = weft_cross_memory_address(channel->peer, data->base, data->bytes),
                    .key = weft_permit_collect_spent(channel)};
    weft_transfer_send_rts(channel, send, &weft_protocol_single_copy, rts);
    return true;
}

const weft_protocol weft_protocol_single_copy = {
    .module = {.name = "single-copy",
               .summary = "Copies straight from one rank's memory to the other's",
               .needs = WEFT_SAME_HOST},
    .send = send_message,
    .fetch = fetch,
    .is_eager = weft_permit_covers};
