// Batches of sends: large sends that are posted together, outside a collective. Their envelopes
// leave as they are posted, and their payload from the next turn of progress, when the whole batch
// is known. What a rank receives in one is known only afterwards, so its senders hear of that for
// the next.

#include <stdlib.h>

#include "engine/channel/channel.h"
#include "engine/coll/batch.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/group.h"
#include "modules/batch/meter.h"
#include "modules/batch/state.h"

static weft_portions sends, receives; // their ranks are peers
static const weft_batcher *chosen;    // for the latest of `sends`
static double posted;                 // when that was
static uint64_t number;
static bool starting; // inside MPI_Startall

static bool close_batch(void) {
    weft_poller_remove(close_batch);
    if (!sends.count)
        return false;
    weft_pattern *pattern =
        weft_pattern_enter(&weft_job_batch_group, ++number, chosen, &sends, &(weft_portions){0});
    weft_job_batch_group.began = posted;
    // A collective may have begun the meter again since.
    for (size_t i = 0; i < sends.count; i++)
        weft_partner_of((int)sends.items[i].rank)->pattern = pattern;
    sends.count = 0;
    weft_pattern_run(&weft_job_batch_group);
    return true;
}

static bool is_ours(int peer) {
    return peer < weft_self.boot.size && weft_is_remote(peer);
}

void weft_sends_watch(weft_channel *channel, weft_comm *comm, size_t bytes) {
    if (!is_ours(channel->peer))
        return;
    const weft_batcher *module = weft_batcher_for(comm, bytes, starting);
    if (module == &weft_batch_none)
        return;
    chosen = module;
    posted = weft_seconds();
    weft_partner *partner = weft_partner_of(channel->peer);
    bool first = weft_portions_add(&sends, false, channel->peer, channel->peer, bytes);
    if (first || !channel->gate) {
        // The program will probably do after this batch what it did after the last.
        const weft_pattern *last = weft_job_batch_group.latest;
        partner->pattern = NULL;
        weft_meter_begin(&partner->meter, last && last->unattended, weft_job_batch_group.seconds);
    }
    partner->meter.expected += bytes;
    weft_poller_add(close_batch);
}

void weft_sends_startall_begins(void) {
    starting = true;
}

void weft_sends_startall_ends(void) {
    starting = false;
    close_batch();
}

void weft_sends_waitall_finished(const weft_request *request) {
    int source = request->entry.envelope.source;
    bool persistent = request->class->start;
    if (request->bytes < weft_large_bytes || !request->comm || source < 0 ||
        source >= request->comm->remote->size)
        return;
    int peer = weft_group_peer(request->comm->remote, source);
    if (is_ours(peer) &&
        weft_batcher_for(request->comm, request->bytes, persistent) != &weft_batch_none)
        weft_portions_add(&receives, true, peer, peer, request->bytes);
}

void weft_sends_waitall_ends(void) {
    weft_load_tell(&weft_job_batch_group, &receives);
    receives.count = 0;
}

void weft_sends_stop(void) {
    free(sends.items);
    free(receives.items);
}
