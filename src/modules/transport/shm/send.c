// The sending ends of shm links, and the module.
#include <stdlib.h>
#include <sys/resource.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/core/data.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"
#include "engine/peer/peer.h"
#include "modules/transport/shm/blocks.h"
#include "modules/transport/shm/inbox.h"
#include "modules/transport/shm/ring_writer.h"
#include "modules/transport/shm/shm.h"

// With at most FEW_RANKS on the host, each link is a large ring. Otherwise it goes through the
// inbox, and tries for a small ring after every so many frames.
enum { FEW_RANKS = WEFT_BLOCK_SHARERS, EARNING_FRAMES = 32 };

typedef struct {
    weft_link link;
    weft_inbox inbox; // the receiver's
    weft_link *ring;  // while it has earned one
    uint32_t number;  // among this process's links
    uint32_t frames;  // through the inbox
    weft_list in_earners;
} inbox_link;

static weft_list earners = WEFT_LIST_EMPTY(earners); // links that have a ring

static void try_for_ring(inbox_link *out) {
    if (!weft_inbox_claim_ring(&out->inbox))
        return;
    if (weft_earned_ring_open(out->inbox.owner, out->number, &out->ring))
        weft_inbox_return_ring(&out->inbox);
    else
        weft_list_append(&earners, &out->in_earners);
}

void weft_shm_return_rings(void) {
    weft_list_each_of (inbox_link, out, &earners, in_earners) {
        if (weft_ring_return_if_revoked(out->ring)) {
            out->ring = NULL;
            weft_list_remove(&out->in_earners);
        }
    }
}

static WEFT_NOINLINE bool send_packed(weft_link *link, const weft_frame *frame,
                                      const weft_data *data, size_t offset) {
    inbox_link *out = (inbox_link *)link;
    if (out->ring)
        return out->ring->send_packed(out->ring, frame, data, offset);
    uint64_t name = weft_inbox_take(&out->inbox, frame->bytes);
    if (!name)
        return false;
    weft_inbox_buffer *buffer = weft_inbox_at(&out->inbox, name);
    buffer->arrival = (weft_arrival){.sender = weft_self.boot.rank, .link = out->number};
    buffer->frame = *frame;
    weft_data_read(data, offset, buffer->payload, frame->bytes);
    weft_inbox_post(out->inbox.owner, &buffer->arrival, name);
    if (++out->frames % EARNING_FRAMES == 0)
        try_for_ring(out);
    return true;
}

static bool send_frame(weft_link *link, const weft_frame *frame, const void *payload) {
    weft_link *ring = ((inbox_link *)link)->ring;
    if (ring)
        return ring->send(ring, frame, payload);
    weft_data data = weft_data_bytes(payload, frame->bytes);
    return send_packed(link, frame, &data, 0);
}

static void close_inbox_link(weft_link *link) {
    inbox_link *out = (inbox_link *)link;
    if (out->ring) {
        out->ring->close(out->ring);
        weft_list_remove(&out->in_earners);
    }
    weft_inbox_unmap(&out->inbox);
    free(out);
}

static int open_inbox_link(weft_mailbox *receiver, uint32_t number, weft_link **link) {
    weft_inbox inbox = {.owner = receiver};
    WEFT_TRY(weft_inbox_map(&inbox));
    inbox_link *out = weft_alloc(sizeof *out);
    *out = (inbox_link){.link = {.send = send_frame,
                                 .send_packed = send_packed,
                                 .close = close_inbox_link,
                                 .room = WEFT_INBOX_ROOM,
                                 .piece = WEFT_SHM_PIECE,
                                 .packed_piece = WEFT_SHM_PACKED_PIECE},
                        .inbox = inbox,
                        .number = number};
    *link = &out->link;
    return WEFT_OK;
}

// A limit on file size also limits the host's file, of which large rings may take a quarter.
static bool suits_large_rings(void) {
    if (weft_host.ranks > FEW_RANKS)
        return false;
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    rlim_t links = (rlim_t)weft_host.ranks * (weft_host.ranks - 1);
    return links * WEFT_LARGE_RING_BYTES <= limit.rlim_cur / 4;
}

static int open_link(int peer, const void *address, size_t address_bytes, weft_link **link) {
    static uint32_t opened;
    (void)address, (void)address_bytes;
    uint32_t number = ++opened;
    if (!suits_large_rings())
        return open_inbox_link(weft_peers[peer].mailbox, number, link);
    return weft_large_ring_open(weft_peers[peer].mailbox, number, link);
}

static int listen_on_mailbox(void *address, size_t *bytes) {
    (void)address;
    *bytes = 0;
    weft_poller_add(weft_shm_poll);
    return WEFT_OK;
}

static void stop(void) {
    weft_shm_stop_receiving();
    weft_blocks_stop();
    weft_poller_remove(weft_shm_poll);
}

const weft_transport weft_transport_shm = {.module = {.name = "shm",
                                                      .summary = "Queues in shared memory",
                                                      .needs = WEFT_SAME_HOST,
                                                      .provides = WEFT_RELIABLE},
                                           .listen = listen_on_mailbox,
                                           .open = open_link,
                                           .stop = stop,
                                           .close_peer = weft_shm_close_sender};
