// Steps: large sends that are posted together, outside a collective. Their envelopes leave as they
// are posted, and their payload from the next turn of progress, when the whole step is known. What
// a rank receives in a step is known only afterwards, so its senders hear of that for the next.

#include "engine/channel/channel.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/group.h"
#include "modules/batch/state.h"

static weft_portions sends, receives; // their ranks are peers
static const weft_batcher *chosen;    // for the latest of `sends`
static double posted;                 // when that was
static uint64_t number;
static bool starting; // inside MPI_Startall

static bool close_step(void) {
    weft_poller_remove(close_step);
    if (!sends.count)
        return false;
    weft_pattern *pattern =
        weft_pattern_enter(&weft_steps, ++number, chosen, &sends, &(weft_portions){0});
    weft_steps.began = posted;
    // A collective may have begun the meter again since.
    for (size_t i = 0; i < sends.count; i++)
        weft_partner_of((int)sends.items[i].rank)->pattern = pattern;
    sends.count = 0;
    weft_pattern_run(&weft_steps);
    return true;
}

static bool is_ours(int peer) {
    return peer < weft_self.boot.size && weft_is_remote(peer);
}

void weft_step_watch(weft_channel *channel, weft_comm *comm, size_t bytes) {
    if (!is_ours(channel->peer))
        return;
    const weft_batcher *module = weft_batcher_for(comm, bytes, starting);
    if (module == &weft_batch_none)
        return;
    chosen = module;
    posted = weft_seconds();
    weft_partner *partner = weft_partner_of(channel->peer);
    // The program will probably do after this step what it did after the last.
    if (weft_portions_add(&sends, false, channel->peer, channel->peer, bytes) || !channel->gate) {
        partner->pattern = NULL;
        weft_meter_begin(&partner->meter, weft_steps.latest && weft_steps.latest->unattended,
                         weft_steps.seconds);
    }
    partner->meter.expected += bytes;
    weft_poller_add(close_step);
}

void weft_step_begin(void) {
    starting = true;
}

void weft_step_end(void) {
    starting = false;
    close_step();
}

void weft_step_received(const weft_request *request) {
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

void weft_step_over(void) {
    weft_load_tell(&weft_steps, &receives);
    receives.count = 0;
}

void weft_steps_stop(void) {
    free(sends.items);
    free(receives.items);
}
