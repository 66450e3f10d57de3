#include "engine/coll/batch.h"

#include <stdio.h>

#include "base/error.h"
#include "engine/core/identity.h"
#include "engine/host/host.h"
#include "engine/peer/peer.h"
#include "engine/peer/site.h"

weft_slot weft_batch_slot = {.name = "batch"};
const weft_batch_functions *weft_batch_driver;
bool weft_batching;
weft_batch_counts weft_batch_counters;

static bool running; // between weft_batches_start and weft_batches_stop

static bool spans_hosts(void) {
    return weft_host.ranks < weft_self.boot.size;
}

static int start_driver_if_needed(void) {
    if (weft_batching || !running || !spans_hosts())
        return WEFT_OK;
    WEFT_TRY(weft_batch_driver->start());
    weft_batching = true;
    return WEFT_OK;
}

static bool is_first_on_host(void) {
    int peer = 0;
    while (weft_peers[peer].locality < WEFT_HOST)
        peer++;
    return peer == weft_self.boot.rank;
}

int weft_batches_start(const char **warning) {
    static char text[sizeof weft_self.host + 80];
    *warning = NULL;
    bool host_is_missing = weft_site.mapped && weft_site.host < 0;
    if (host_is_missing && spans_hosts() && is_first_on_host()) {
        snprintf(text, sizeof text, "WEFT_FABRIC has no host '%s', so plans leave out its messages",
                 weft_self.host);
        *warning = text;
    }
    running = true;
    return start_driver_if_needed();
}

// Even if all ranks are now on one host the driver runs on, since meters must let out what they
// hold.
int weft_batches_relocate(void) {
    if (weft_batching)
        weft_batch_driver->relocate();
    return start_driver_if_needed();
}

void weft_batches_stop(void) {
    if (weft_batching)
        weft_batch_driver->stop();
    weft_site_forget();
    weft_batching = false;
    running = false;
}
