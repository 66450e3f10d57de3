// This transport's part in the trial of engine/channel/adapters.h. The question is a packet like
// any other, so an answer shows that the job's own packets get through, both ways.
#include <rdma/fi_errno.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/core/identity.h"
#include "modules/transport/net/net.h"
#include "modules/transport/ofi/loadable/endpoint.h"

enum { PAUSE_MICROSECONDS = 1000 };

static int open_on_trial(const char *wanted, void *address, size_t *bytes, int *choices) {
    int failure = weft_ofi_open(true, wanted);
    *choices = weft_provider_choices();
    return failure ?: weft_ofi_publish(address, bytes);
}

static void pause_unlocked(void) {
    pthread_mutex_unlock(&weft_net_mutex);
    usleep(PAUSE_MICROSECONDS);
    pthread_mutex_lock(&weft_net_mutex);
}

// The time is counted in pauses, so that a job may be suspended meanwhile.
static int reach(int number, const void *address, size_t bytes) {
    WEFT_HOLD(&weft_net_mutex);
    weft_ofi_peer *peer = weft_net_contact(&weft_ofi_network, number, NULL);
    WEFT_TRY(weft_ofi_learn(peer, address, bytes));
    weft_packets_ask(peer);
    double seconds = weft_net_timeout() / 3;
    long pauses = (long)(seconds * 1e6 / PAUSE_MICROSECONDS);
    while (!peer->heard && !peer->error && pauses-- > 0) {
        weft_ofi_advance();
        pause_unlocked();
    }
    weft_ofi_attend();
    if (peer->heard && !peer->error)
        return WEFT_OK;
    WEFT_SCOPED char *cause = peer->error ? weft_copy_text(fi_strerror(peer->error))
                                          : weft_format("no answer within %.3g s", seconds);
    return weft_fail(
        WEFT_ERR_SYSTEM,
        "ofi: %s of host %s does not reach rank %d on host %s (%s); try `fi_pingpong "
        "-e rdm -p '%s'` between them, or name an adapter that works in WEFT_INTERFACE",
        weft_provider.info->domain_attr->name, weft_self.host, number, peer->contact.address.host,
        cause, weft_provider.address.provider);
}

// No other network has started yet.
static void end(bool keep) {
    if (!keep) {
        weft_net_stop();
        return;
    }
    WEFT_HOLD(&weft_net_mutex);
    weft_provider.on_trial = false;
}

const weft_adapter_trial weft_ofi_trial = {open_on_trial, reach, weft_provider_name_choice, end};
