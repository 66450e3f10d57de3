#include "modules/rma/bundle.h"

#include "base/copy.h"
#include "base/list.h"
#include "engine/channel/channel.h"
#include "engine/channel/filter.h"
#include "engine/channel/send_queue.h"
#include "engine/channel/switch.h"
#include "engine/core/progress.h"
#include "engine/peer/comm.h"

enum { MOST_OPEN = 32 }; // enough for the neighbours in three dimensions

typedef struct weft_bundle {
    weft_list member; // in `filling`, oldest first, or in `spare`
    weft_target *target;
    weft_request *request;
    size_t bytes, frames;
    weft_rma_inner *latest;
    // The longest frame fits only if it is alone, and then goes without its header.
    _Alignas(weft_rma_inner) char content[sizeof(weft_rma_inner) + WEFT_FRAME_ROOM];
} bundle;

static bundle bundles[MOST_OPEN];
static size_t bundles_used;
static weft_list filling = WEFT_LIST_EMPTY(filling), spare = WEFT_LIST_EMPTY(spare);

weft_frame weft_rma_frame(const weft_target *target, weft_rma_detail detail, uint64_t word,
                          size_t bytes) {
    if (weft_unlikely(!target->channel->links))
        weft_channel_connect(target->channel);
    uint8_t filters = bytes ? weft_channel_filters(target->channel, bytes) : 0;
    return (weft_frame){bytes, WEFT_FRAME_RMA, filters, detail.bits,
                        .word = {target->window->comm->context, word}};
}

static void detach(bundle *own) {
    own->target->bundle = NULL;
    weft_list_remove(&own->member);
}

// Connecting may let other threads run, so it comes before the bundle is looked at.
void weft_bundle_send(weft_target *target) {
    if (weft_unlikely(target->bundle && !target->channel->links))
        weft_channel_connect(target->channel);
    bundle *own = target->bundle;
    if (!own)
        return;
    detach(own);
    const weft_rma_inner *first = (const weft_rma_inner *)own->content;
    if (own->frames == 1) {
        weft_frame frame = weft_rma_frame(target, first->detail, first->word, first->bytes);
        weft_channel_post(target->channel, &frame, first + 1, own->request);
    } else {
        weft_rma_detail detail = {.action = WEFT_RMA_BUNDLE};
        weft_frame frame = weft_rma_frame(target, detail, 0, own->bytes);
        weft_channel_post(target->channel, &frame, own->content, own->request);
    }
    weft_list_append(&spare, &own->member);
}

void weft_bundle_discard(weft_target *target) {
    bundle *own = target->bundle;
    if (!own)
        return;
    detach(own);
    weft_list_append(&spare, &own->member);
}

static void send_oldest(void) {
    weft_bundle_send(WEFT_CONTAINER(filling.next, bundle, member)->target);
}

static bool send_all(void) {
    bool busy = !weft_list_empty(&filling);
    while (!weft_list_empty(&filling))
        send_oldest();
    weft_poller_remove(send_all);
    return busy;
}

static void open_bundle(weft_target *target, weft_request *request) {
    if (weft_list_empty(&spare) && bundles_used < MOST_OPEN)
        weft_list_append(&spare, &bundles[bundles_used++].member);
    if (weft_list_empty(&spare))
        send_oldest();
    bundle *own = target->bundle = WEFT_CONTAINER(spare.previous, bundle, member);
    weft_list_move(&own->member, &filling);
    own->target = target;
    own->request = request;
    own->bytes = own->frames = 0;
    weft_poller_add(send_all);
}

void *weft_bundle_add(weft_target *target, weft_rma_detail detail, uint64_t word, size_t bytes,
                      weft_request *request) {
    size_t whole = weft_rma_inner_bytes(bytes);
    const bundle *before = target->bundle;
    if (before && (before->request != request || before->bytes + whole > WEFT_FRAME_ROOM))
        weft_bundle_send(target);
    if (!target->bundle)
        open_bundle(target, request);
    bundle *own = target->bundle;
    weft_rma_inner *inner = (weft_rma_inner *)(own->content + own->bytes);
    memset(own->content + own->bytes + whole - sizeof(uint64_t), 0, sizeof(uint64_t)); // padding
    *inner = (weft_rma_inner){(uint32_t)bytes, detail, .word = word};
    own->bytes += whole;
    own->frames++;
    own->latest = inner;
    return inner + 1;
}

weft_rma_inner *weft_bundle_latest(const weft_target *target) {
    return target->bundle ? target->bundle->latest : NULL;
}

void weft_rma_post(weft_target *target, weft_rma_detail detail, uint64_t word, const void *payload,
                   size_t bytes, weft_request *request) {
    weft_copy(weft_bundle_add(target, detail, word, bytes, request), payload, bytes);
}
