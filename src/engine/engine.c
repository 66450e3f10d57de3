#include "engine/engine.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/setting.h"
#include "boot/ancestry.h"
#include "boot/proxy.h"
#include "boot/service.h"
#include "boot/spawn.h"
#include "engine/channel/adapters.h"
#include "engine/channel/channel.h"
#include "engine/channel/frame.h"
#include "engine/channel/remote_link.h"
#include "engine/channel/stack.h"
#include "engine/channel/switch.h"
#include "engine/coll/agreement.h"
#include "engine/core/helper.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/host/doorbell.h"
#include "engine/host/heap.h"
#include "engine/host/host.h"
#include "engine/p2p/deadlock.h"
#include "engine/p2p/match.h"
#include "engine/p2p/message.h"
#include "engine/p2p/transfer.h"
#include "engine/peer/peer.h"
#include "engine/peer/remote_job.h"

static int users;

static void launcher_died(weft_watch *watch) {
    (void)watch;
    kill(getpid(), SIGKILL);
    _exit(128 + SIGKILL); // the first process of a namespace cannot signal itself
}

static int watch_launcher(void) {
    static weft_watch lifeline = {.events = EPOLLRDHUP, .ready = launcher_died};
    lifeline.descriptor = weft_self.boot.lifeline;
    return lifeline.descriptor < 0 ? WEFT_OK : weft_helper_watch(&lifeline);
}

static int learn_identity(void) {
    struct {
        uint8_t secret[WEFT_SECRET_BYTES];
        uint64_t job, settings;
    } drawn;
    size_t bytes = sizeof drawn;
    uint64_t settings = weft_mix(weft_self.settings) + weft_self.own_settings;
    if (weft_self.boot.rank == 0) {
        if (getentropy(&drawn, bytes))
            return weft_fail(WEFT_ERR_SYSTEM, "cannot draw the job's secret: %m");
        drawn.settings = settings;
        weft_self.job = drawn.job;
        if (weft_hooks.on_founding)
            WEFT_TRY(weft_hooks.on_founding());
        WEFT_TRY(weft_boot_put("secret", &drawn, bytes));
    }
    WEFT_TRY(weft_boot_fence(NULL));
    if (weft_self.boot.rank != 0)
        WEFT_TRY(weft_boot_get(0, "secret", &drawn, &bytes));
    if (drawn.settings != settings)
        return weft_fail(WEFT_ERR_INPUT,
                         "rank %d has another policy than rank 0; give every rank the same "
                         "WEFT_POLICY file, modules, plug-ins and other WEFT_* settings",
                         weft_self.boot.rank);
    memcpy(weft_self.secret, drawn.secret, sizeof drawn.secret);
    if (weft_job_can_move())
        WEFT_TRY(weft_proxy_take_key(0, weft_self.secret, sizeof weft_self.secret));
    weft_self.job = drawn.job;

    char name[sizeof weft_self.host] = "";
    gethostname(name, sizeof name - 1);
    snprintf(weft_self.host, sizeof weft_self.host, "%s", weft_setting("WEFT_HOST", name));
    return WEFT_OK;
}

void weft_engine_choose(void) {
    weft_situation here = {.locality = WEFT_SELF};
    weft_wait = (const weft_wait_strategy *)weft_choose(&weft_wait_slot, &here, ~0u).module;
    weft_match_use((const weft_matcher *)weft_choose(&weft_match_slot, &here, ~0u).module);
}

static int join_job(void) {
    WEFT_TRY(weft_heap_prepare());
    WEFT_TRY(weft_boot_start(&weft_self.boot));
    WEFT_TRY(watch_launcher());
    WEFT_TRY(learn_identity());
    if (weft_self.boot.size > 1)
        weft_admit_fellow_ranks(weft_self.boot.lifeline);

    weft_peers_add(weft_self.boot.size);
    WEFT_TRY(weft_deadlock_start());
    WEFT_TRY(weft_progress_start());
    WEFT_TRY(weft_doorbell_start());
    WEFT_TRY(weft_host_join());
    WEFT_TRY(weft_peers_publish_switch());
    WEFT_TRY(weft_adapters_announce());
    WEFT_TRY(weft_boot_fence(NULL));
    weft_host_find_members();
    // For `weft status`. Such a job also publishes addresses, so a fence follows.
    if (weft_job_may_span_hosts())
        WEFT_TRY(weft_boot_put("host", weft_self.host, strlen(weft_self.host)));

    weft_engine_choose();
    weft_messages_start();
    weft_transfers_start();
    weft_frame_handlers[WEFT_FRAME_AGREE] = weft_agreement_arrived;
    WEFT_TRY(weft_adapters_try());
    bool published;
    WEFT_TRY(weft_switch_start(&published));
    if (published || weft_job_can_move()) {
        WEFT_TRY(weft_boot_fence(NULL));
        WEFT_TRY(weft_switch_compare());
        weft_switch_watch_neighbour();
        weft_adapters_report_unused();
    }
    return weft_heap_attach();
}

int weft_engine_start(void) {
    if (weft_leaving)
        return weft_fail(WEFT_ERR_OTHER, "this process has already left its job");
    if (!users)
        WEFT_TRY(join_job());
    users++;
    return WEFT_OK;
}

// Peers may still need this rank: for a send that it has freed, say, or a switch point.
static void serve_until_readable(int descriptor) {
    struct pollfd launcher = {.fd = descriptor, .events = POLLIN};
    weft_progress_watch(descriptor, EPOLLIN);
    WEFT_WAIT_UNTIL(poll(&launcher, 1, 0) > 0);
    weft_progress_unwatch(descriptor);
}

int weft_engine_stop(void) {
    if (--users)
        return WEFT_OK;
    weft_progress(); // the end of a move may need addresses, which last only until the fence
    weft_lock_run_deferred();
    weft_leaving = true;
    WEFT_TRY(weft_boot_fence(serve_until_readable));
    weft_services_withdraw();
    weft_remote_jobs_leave();
    weft_helper_stop();
    if (weft_hooks.on_leaving)
        weft_hooks.on_leaving();
    weft_messages_stop();
    weft_channels_destroy();
    weft_transports_stop();
    weft_deadlock_stop();
    weft_doorbell_stop();
    weft_progress_stop();
    weft_heap_detach();
    weft_host_leave();
    weft_remote_jobs_clear();
    weft_peers_clear();
    WEFT_CLEAR(weft_movers);
    weft_spawned_jobs_wait_at_exit();
    weft_boot_finish();
    return WEFT_OK;
}
