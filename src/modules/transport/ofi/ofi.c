#include "modules/transport/ofi/ofi.h"

#include <pthread.h>
#include <signal.h>

#include "base/base.h"
#include "base/error.h"
#include "base/load.h"
#include "engine/channel/adapters.h"
#include "engine/channel/stack.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "modules/transport/net/net.h"

const weft_ofi_calls *weft_ofi;

static const int fatal_signals[WEFT_OFI_SIGNALS] = {SIGSEGV, SIGBUS, SIGILL,
                                                    SIGABRT, SIGINT, SIGTERM};
static pthread_mutex_t keeping_signals = PTHREAD_MUTEX_INITIALIZER;

weft_ofi_signals weft_ofi_save_signals(void) {
    pthread_mutex_lock(&keeping_signals);
    weft_ofi_signals saved;
    for (int i = 0; i < WEFT_OFI_SIGNALS; i++)
        sigaction(fatal_signals[i], NULL, &saved.actions[i]);
    return saved;
}

void weft_ofi_restore_signals(const weft_ofi_signals *saved) {
    for (int i = 0; i < WEFT_OFI_SIGNALS; i++)
        sigaction(fatal_signals[i], &saved->actions[i], NULL);
    pthread_mutex_unlock(&keeping_signals);
}

static int load(const weft_ofi_calls **calls) {
    WEFT_OFI_KEEP_SIGNALS;
    if (!weft_load("ofi", "weft_ofi_loaded", (const void **)calls))
        return WEFT_OK;
    return weft_fail(WEFT_ERR_SYSTEM,
                     "ofi cannot be loaded on host %s (%s); install libfabric, or put it on "
                     "LD_LIBRARY_PATH",
                     weft_self.host, weft_error_text());
}

static int load_for_use(void) {
    return weft_ofi ? WEFT_OK : load(&weft_ofi);
}

// What a thread without the engine's lock has loaded, and may have opened.
static const weft_ofi_calls *_Atomic preloaded;

static void preload(void) {
    const weft_ofi_calls *calls;
    if (load(&calls))
        return;
    preloaded = calls;
    calls->transport.preload();
}

static int count_adapters(void) {
    static int count = -1;
    if (count < 0)
        count = weft_kernel_has_adapter() && !load_for_use() ? weft_ofi->transport.adapters() : 0;
    return count;
}

static int listen_once(void *address, size_t *bytes) {
    WEFT_TRY(load_for_use());
    return weft_ofi->transport.listen(address, bytes);
}

static void stop(void) {
    weft_net_stop();
    const weft_ofi_calls *calls = weft_ofi ?: preloaded;
    if (calls)
        calls->transport.stop();
}

static int open_on_trial(const char *wanted, void *address, size_t *bytes, int *choices) {
    WEFT_TRY(load_for_use());
    return weft_ofi->transport.trial->open(wanted, address, bytes, choices);
}

static int reach(int peer, const void *address, size_t bytes) {
    return weft_ofi->transport.trial->reach(peer, address, bytes);
}

static bool name_choice(int choice, char name[WEFT_ADAPTER_NAME]) {
    return weft_ofi && weft_ofi->transport.trial->name(choice, name);
}

static void end_trial(bool keep) {
    if (weft_ofi)
        weft_ofi->transport.trial->end(keep);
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
    .stop = stop,
    .adapters = count_adapters,
    .close_peer = close_peer,
    .preload = preload,
    .trial = &(const weft_adapter_trial){open_on_trial, reach, name_choice, end_trial},
    .look_ahead = weft_address_look_ahead,
};
