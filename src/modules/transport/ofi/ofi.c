#include "modules/transport/ofi/ofi.h"

#include <glob.h>
#include <pthread.h>
#include <signal.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/load.h"
#include "engine/channel/stack.h"
#include "engine/core/slot.h"
#include "modules/transport/net/net.h"

const weft_ofi_calls *weft_ofi;

// Libraries that libfabric links (PSM's) take over fatal signals as they load.
static int load_library(const void **calls) {
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
    struct sigaction actions[WEFT_COUNT(signals)];
    WEFT_HOLD(&loading);
    for (size_t i = 0; i < WEFT_COUNT(signals); i++)
        sigaction(signals[i], NULL, &actions[i]);
    int failure = weft_load("ofi", "weft_ofi_loaded", calls);
    for (size_t i = 0; i < WEFT_COUNT(signals); i++)
        sigaction(signals[i], &actions[i], NULL);
    return failure;
}

static void preload(void) {
    const void *calls;
    (void)load_library(&calls);
}

static int load(void) {
    if (weft_ofi)
        return WEFT_OK;
    const void *calls;
    int failure = load_library(&calls);
    weft_ofi = calls;
    return failure ? weft_fail(failure, "ofi needs libfabric, and a Weft built with it: %s",
                               weft_error_text())
                   : WEFT_OK;
}

// InfiniBand, RoCE, Omni-Path and EFA share one class of device, whose ports' states read
// "4: ACTIVE" when they can carry traffic. Slingshot has its own.
static bool kernel_has_adapter(void) {
    glob_t found = {0};
    bool any = !glob("/sys/class/cxi/*", 0, NULL, &found);
    glob("/sys/class/infiniband/*/ports/*/state", GLOB_APPEND, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !any; i++) {
        WEFT_SCOPED char *state = NULL;
        any = !weft_read_text(found.gl_pathv[i], 1, &state) && *state == '4';
    }
    globfree(&found);
    return any;
}

static int count_adapters(void) {
    static int count = -1;
    if (count < 0)
        count = kernel_has_adapter() && !load() ? weft_ofi->transport.adapters() : 0;
    return count;
}

static int listen_once(void *address, size_t *bytes) {
    WEFT_TRY(load());
    return weft_ofi->transport.listen(address, bytes);
}

static int open_link(int peer, const void *address, size_t bytes, weft_link **link) {
    return weft_ofi->transport.open(peer, address, bytes, link);
}

static void close_peer(int peer) {
    if (weft_ofi)
        weft_ofi->transport.close_peer(peer);
}

const weft_transport weft_transport_ofi = {
    .module = {.name = "ofi",
               .summary = "libfabric, for InfiniBand, RoCE, Omni-Path, Slingshot and EFA",
               .provides = WEFT_RELIABLE},
    .listen = listen_once,
    .open = open_link,
    .watches = true,
    .stop = weft_net_stop,
    .adapters = count_adapters,
    .close_peer = close_peer,
    .preload = preload,
};
