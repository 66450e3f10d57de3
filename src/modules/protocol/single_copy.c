// The payload is copied straight from the sender's memory to the receiver's: by the kernel, unless
// it lies in memory that the other rank can map (engine/host/memory.h).
//
// The receiver starts on the first half, and offers the second to the sender. Whichever of them is
// free first takes it: an idle sender doubles the speed, and one that computes delays nothing. A
// receiver that is sending too makes no offer, since the other has its own copying to do.
// Whatever the kernel refuses goes through the channel instead.
//
// Depending on the machine, on which cores the ranks have and on what is in their caches, the
// kernel's one copy costs from half to several times the channel's two. So, unless the user has
// asked for this protocol by WEFT_PROTOCOL, the receiver has the two compete
// (engine/core/selector.h). While the channel leads and receives are posted in time, asking first
// gains nothing, so the receiver gives the sender a *permit* to send its next messages unasked.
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

enum { LEAST_SHARED = 32 << 10, PAGE = 4096 };
enum { BY_CHANNEL, BY_KERNEL, WAYS };

// The kernel must win by a margin, since a channel is slower in a short trial than in steady use.
static const float KERNEL_HANDICAP = 4.0f / 3;

// Rests are counted in transfers.
static const weft_selector_rules trial_rules = {
    .warm_up = 2, .enough = {{.calls = 2}}, .rounds = 3, .first_rest = 32, .longest_rest = 1024};

// Beyond this size the round trip is too small a part to matter.
enum { LONGEST_UNASKED = 1 << 20, MOST_UNASKED = 128 };

// The `detail` of a SHARE frame. The words of a PERMIT are its `messages` and `bytes`.
enum { OFFER, PERMIT };

typedef struct {
    int peer;
    uint32_t messages, bytes; // how many are left, and the most in each
} permit;

// By peer, modulo their count. Losing one costs only a round trip.
static permit permits[64];

// The payload of an OFFER, whose words are the indices of the send and the receive.
typedef struct {
    uint64_t ticket, address, offset, end;
} share;

extern const weft_protocol weft_protocol_single_copy;

// The ticket only decides who copies; frames order the bytes.
static bool take_share(weft_mailbox *receiver, uint64_t ticket) {
    return atomic_load_explicit(&receiver->share, memory_order_relaxed) == ticket &&
           atomic_compare_exchange_strong(&receiver->share, &ticket, 0);
}

static permit *permit_of(const weft_channel *channel) {
    return &permits[(size_t)channel->peer % WEFT_COUNT(permits)];
}

static weft_delivery on_share(weft_inlet *inlet, const weft_frame *frame, const void *payload) {
    const share *offered = payload;
    weft_channel *channel = inlet->channel;
    if (frame->detail == PERMIT) {
        *permit_of(channel) =
            (permit){channel->peer, (uint32_t)frame->word[0], (uint32_t)frame->word[1]};
        return WEFT_TAKEN;
    }
    weft_mailbox *receiver = weft_peers[channel->peer].mailbox;
    // Memcheck would report any padding among the bytes that the kernel is given to write.
    bool declined = weft_under_memcheck && !(offered->address & WEFT_IN_FILE);
    if (declined || !receiver || !take_share(receiver, offered->ticket))
        return WEFT_TAKEN;
    weft_request *send = weft_transfer_request(frame->word[0]);
    size_t bytes = offered->end - offered->offset;
    if (weft_cross_memory_copy(channel->peer, send->data.base + offered->offset,
                               offered->address + offered->offset, bytes, true)) {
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
    weft_mark_initialised(receive->data.base + receive->bytes - frame->word[1], frame->word[1]);
    if (receive->selector && receive->missing == frame->word[1])
        weft_selector_report(receive->selector, receive->way, weft_now() - receive->began,
                             receive->bytes);
    weft_transfer_arrived(receive, frame->word[1]);
    return WEFT_TAKEN;
}

static uint64_t offer_share(weft_request *receive, uint64_t address, size_t offset) {
    static uint64_t tickets;
    share offered = {++tickets, address, offset, receive->bytes};
    atomic_store_explicit(&weft_host.mailbox->share, offered.ticket, memory_order_relaxed);
    weft_frame frame = {.bytes = sizeof offered,
                        .kind = WEFT_FRAME_SHARE,
                        .detail = OFFER,
                        .word = {receive->partner, receive->index}};
    weft_frame_handlers[WEFT_FRAME_COPIED] = on_copied;
    weft_channel_post(receive->channel, &frame, &offered, NULL);
    return offered.ticket;
}

static bool read_range(weft_request *receive, size_t offset, size_t end) {
    return weft_cross_memory_copy(receive->channel->peer, receive->data.base + offset,
                                  receive->address + offset, end - offset, false);
}

// The kernel copies with `rep movsb`, which some processors make very slowly when the target lies
// just ahead of the source within a page.
static bool is_just_ahead(const weft_request *receive) {
    size_t ahead = ((uintptr_t)receive->data.base - receive->address) % PAGE;
    return ahead > 0 && ahead < WEFT_LINE;
}

// There is one for each power of two, with traffic one way and both, and with buffers that lie well
// and badly. A new size starts with what is known of the next smaller one.
static weft_selector *selector_for(const weft_request *receive) {
    static weft_selector *selectors[2][2][65];
    weft_selector **by_size = selectors[receive->both_ways][is_just_ahead(receive)];
    weft_selector **own = &by_size[__builtin_clzll(receive->bytes)];
    if (!*own) {
        const weft_selector *smaller = own[1];
        *own = weft_alloc(sizeof **own);
        weft_selector_init(*own, &trial_rules, WAYS, smaller ? smaller->leader : BY_CHANNEL);
        (*own)->ways[BY_KERNEL].handicap = KERNEL_HANDICAP;
    }
    return *own;
}

// Where the sender should put its share, or zero if it should have none. The kernel would be slower
// at its half than this rank is at the whole through a mapping.
static uint64_t place_to_share(const weft_request *receive) {
    int peer = receive->channel->peer;
    if (receive->bytes < LEAST_SHARED || weft_crowded || receive->both_ways)
        return 0;
    uint64_t address = weft_cross_memory_address(peer, receive->data.base, receive->bytes);
    bool by_kernel = !(receive->address & WEFT_IN_FILE) && weft_peers[peer].kernel_copies > 0;
    return address & WEFT_IN_FILE || by_kernel ? address : 0;
}

static void fetch_directly(weft_request *receive) {
    uint64_t place = place_to_share(receive);
    size_t end = place ? receive->bytes / 2 / PAGE * PAGE : receive->bytes;
    uint64_t ticket = place ? offer_share(receive, place, end) : 0;
    bool read = read_range(receive, 0, end);
    if (place && take_share(weft_host.mailbox, ticket)) {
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

// It covers the sizes up to the next power of two, and counts towards the selector's next trial.
static void give_permit(const weft_request *receive) {
    weft_selector *selector = receive->selector;
    int64_t messages = selector ? WEFT_MIN(selector->rest, MOST_UNASKED) : MOST_UNASKED;
    if (messages <= 0 || !receive->preposted || receive->bytes >= LONGEST_UNASKED)
        return;
    if (selector)
        selector->rest -= messages;
    uint64_t bytes = UINT64_MAX >> __builtin_clzll(receive->bytes);
    weft_frame frame = {
        .kind = WEFT_FRAME_SHARE, .detail = PERMIT, .word = {(uint64_t)messages, bytes}};
    weft_channel_post(receive->channel, &frame, NULL, NULL);
}

static bool fetch(weft_request *receive) {
    static int insisted = -1;
    if (insisted < 0)
        insisted = weft_setting("WEFT_PROTOCOL", NULL) != NULL;
    const weft_peer *sender = &weft_peers[receive->channel->peer];
    bool mapped = receive->address & WEFT_IN_FILE;
    if (receive->data.type || (sender->kernel_copies < 0 && !mapped)) {
        give_permit(receive);
        return false;
    }
    if (!insisted && !mapped && sender->locality != WEFT_SELF) {
        receive->selector = selector_for(receive);
        receive->way = (uint8_t)weft_selector_next(receive->selector, 1);
        receive->began = weft_now();
        if (receive->way == BY_CHANNEL) {
            give_permit(receive);
            return false;
        }
    }
    fetch_directly(receive);
    return true;
}

// Bytes that the receiver can map are better copied once.
static bool has_permit(const weft_channel *channel, const weft_data *data) {
    const permit *given = permit_of(channel);
    bool covered = given->peer == channel->peer && given->messages && data->bytes <= given->bytes;
    return covered && (int64_t)data->bytes <= channel->credit && !data->type &&
           !weft_channel_filters(channel, data->bytes) &&
           !(weft_cross_memory_address(channel->peer, data->base, data->bytes) & WEFT_IN_FILE);
}

static bool send_message(weft_channel *channel, weft_request *send) {
    if (send->data.type || weft_channel_filters(channel, send->data.bytes))
        return false;
    if (!send->synchronous && has_permit(channel, &send->data)) {
        permit_of(channel)->messages--;
        weft_send_eagerly(channel, send);
        return true;
    }
    weft_frame_handlers[WEFT_FRAME_SHARE] = on_share;
    weft_transfer_send_rts(channel, send, &weft_protocol_single_copy, true);
    return true;
}

const weft_protocol weft_protocol_single_copy = {
    .module = {.name = "single-copy",
               .summary = "Copies straight from one rank's memory to the other's",
               .needs = WEFT_SAME_HOST},
    .send = send_message,
    .fetch = fetch,
    .is_eager = has_permit};
