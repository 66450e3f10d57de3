#include "engine/channel/adapters.h"

#include <glob.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "boot/boot.h"
#include "engine/channel/stack.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/host/host.h"

enum {
    MOST_ROUNDS = 4,
    FAN_IN = 256,    // the votes that a rank fetches between two fences
    MOST_ASKED = 64, // ranks, about adapters that rank 0 lacks
};

static enum { UNTRIED, TRYING, PASSED, FAILED } state;
static _Atomic bool rules_have_asked;
static bool is_named;       // by the rules, whatever adapters there are
static bool reports_unused; // rank 0 has no adapter, so there was no trial

// The kernel also lists its emulations of RDMA, rxe and siw, which are slower than TCP. They alone
// have a parent interface.
static bool is_active_hardware(const char *port) {
    WEFT_SCOPED char *parent = weft_format("%s/../../parent", port);
    WEFT_SCOPED char *path = weft_format("%s/state", port);
    WEFT_SCOPED char *text = NULL;
    return access(parent, F_OK) && !weft_read_text(path, 1, &text) && strstr(text, "ACTIVE");
}

// InfiniBand, RoCE, Omni-Path and EFA share one class of device. Slingshot has its own.
bool weft_kernel_has_adapter(void) {
    glob_t found = {0};
    bool any = !glob("/sys/class/cxi/*", 0, NULL, &found);
    globfree(&found);
    if (any || glob("/sys/class/infiniband/*/ports/*", 0, NULL, &found))
        return any;
    for (size_t i = 0; i < found.gl_pathc && !any; i++)
        any = is_active_hardware(found.gl_pathv[i]);
    globfree(&found);
    return any;
}

static const weft_transport *transport_at(int position) {
    return (const weft_transport *)weft_transport_slot.modules[position];
}

int weft_adapters(void) {
    rules_have_asked = true;
    int most = 0;
    for (int i = 0; weft_job_may_span_hosts() && i < weft_transport_slot.count; i++) {
        const weft_transport *transport = transport_at(i);
        bool is_ruled_out = transport->trial && (state == FAILED || weft_job_can_move());
        if (transport->adapters && !is_ruled_out)
            most = WEFT_MAX(most, transport->adapters());
    }
    return most;
}

bool weft_adapters_may_differ(void) {
    return state == TRYING || state == PASSED || !weft_job_may_span_hosts();
}

static int publish_presence(void) {
    bool present = weft_kernel_has_adapter();
    return weft_boot_put("adapter", &present, sizeof present);
}

static bool has_adapter(int rank) {
    bool present = false;
    return !weft_boot_get(rank, "adapter", &present, &(size_t){sizeof present}) && present;
}

int weft_adapters_announce(void) {
    return weft_self.boot.rank == 0 && weft_self.boot.size > 1 ? publish_presence() : WEFT_OK;
}

// The trial.

// From the least to the most telling. A rank that cannot open may be why others get no answer.
typedef enum { NO_FAULT, NO_ANSWER, NOT_OPENED } fault;

// What some ranks have found. Rank 0's, for them all, is the verdict.
typedef struct {
    int32_t fault, rank;          // the most telling, and the lowest rank that has it
    int32_t choices;              // the most that any of them had
    char next[WEFT_ADAPTER_NAME]; // in a verdict: what to try next, if anything
} vote;

// Launchers take each key once.
static char *key_of(const char *purpose, int round, int level) {
    return weft_format("%s%c%c", purpose, 'a' + round, 'a' + level);
}

static int add_vote(vote *total, int rank, const char *key) {
    vote other;
    WEFT_TRY(weft_boot_get(rank, key, &other, &(size_t){sizeof other}));
    if (other.fault > total->fault) {
        total->fault = other.fault;
        total->rank = other.rank;
    }
    total->choices = WEFT_MAX(total->choices, other.choices);
    return WEFT_OK;
}

// Votes go up a tree, and rank 0 ends with the sum.
static int gather_votes(int round, vote *total) {
    int64_t rank = weft_self.boot.rank, size = weft_self.boot.size, stride = 1;
    for (int level = 0; stride < size; level++, stride *= FAN_IN) {
        WEFT_SCOPED char *key = key_of("vote", round, level);
        bool gathers = rank % (stride * FAN_IN) == 0;
        if (!gathers && rank % stride == 0)
            WEFT_TRY(weft_boot_put(key, total, sizeof *total));
        WEFT_TRY(weft_boot_fence(NULL));
        int64_t end = WEFT_MIN(size, rank + stride * FAN_IN);
        for (int64_t child = rank + stride; gathers && child < end; child += stride)
            WEFT_TRY(add_vote(total, (int)child, key));
    }
    return WEFT_OK;
}

static int reach_verdict(const weft_adapter_trial *trial, int round, vote *verdict) {
    WEFT_TRY(gather_votes(round, verdict));
    WEFT_SCOPED char *key = key_of("verdict", round, 0);
    if (weft_self.boot.rank == 0) {
        bool may_retry = verdict->choices > 1 && round + 1 < MOST_ROUNDS;
        if (!may_retry || !trial->name(round, verdict->next))
            *verdict->next = 0;
        WEFT_TRY(weft_boot_put(key, verdict, sizeof *verdict));
    }
    WEFT_TRY(weft_boot_fence(NULL));
    return weft_boot_get(0, key, verdict, &(size_t){sizeof *verdict});
}

static int require_adapter(void) {
    if (is_named || weft_kernel_has_adapter())
        return WEFT_OK;
    return weft_fail(WEFT_ERR_SYSTEM,
                     "host %s has no active RDMA port; leave it out, or see `ibv_devinfo` there",
                     weft_self.host);
}

// `*reason` becomes this rank's own, if it has met a fault.
static int try_ring(const weft_adapter_trial *trial, int round, const char *wanted, vote *own,
                    char **reason) {
    WEFT_SCOPED char *key = key_of("trial", round, 0);
    char address[WEFT_BOOT_VALUE];
    size_t bytes = 0;
    int choices = 0;
    *own = (vote){.rank = weft_self.boot.rank};
    if (require_adapter() || trial->open(wanted, address, &bytes, &choices)) {
        own->fault = NOT_OPENED;
        *reason = weft_copy_text(weft_error_text());
    } else {
        WEFT_TRY(weft_boot_put(key, address, bytes));
    }
    own->choices = choices;
    WEFT_TRY(weft_boot_fence(NULL));

    int next = (weft_self.boot.rank + 1) % weft_self.boot.size;
    bytes = sizeof address;
    if (own->fault)
        return WEFT_OK;
    if (weft_boot_get(next, key, address, &bytes) || trial->reach(next, address, bytes)) {
        own->fault = NO_ANSWER;
        *reason = weft_copy_text(weft_error_text());
    }
    return WEFT_OK;
}

static int hold_round(const weft_adapter_trial *trial, int round, const char *wanted, vote *verdict,
                      char **reason) {
    WEFT_TRY(try_ring(trial, round, wanted, verdict, reason));
    WEFT_TRY(reach_verdict(trial, round, verdict));
    trial->end(verdict->fault == NO_FAULT);
    return WEFT_OK;
}

static void report_tcp(const char *reason) {
    fprintf(stderr,
            "weft: this job uses TCP between hosts, not RDMA: %s (WEFT_TRANSPORT=tcp silences "
            "this)\n",
            reason);
}

// A transport that was asked for by name goes on to listen whatever comes of this, and says itself
// why it cannot.
static int hold_trial(const weft_adapter_trial *trial) {
    WEFT_SCOPED char *reason = NULL;
    vote verdict;
    state = TRYING;
    WEFT_TRY(hold_round(trial, 0, NULL, &verdict, &reason));
    bool reports = verdict.fault && verdict.rank == weft_self.boot.rank;
    char wanted[WEFT_ADAPTER_NAME] = "";
    for (int round = 1; verdict.fault && *verdict.next; round++) {
        WEFT_SCOPED char *later_reason = NULL;
        memcpy(wanted, verdict.next, sizeof wanted);
        WEFT_TRY(hold_round(trial, round, wanted, &verdict, &later_reason));
    }
    state = verdict.fault ? FAILED : PASSED;
    if (reports && state == PASSED)
        fprintf(stderr, "weft: this job uses one RDMA adapter on each host (%s): %s\n", wanted,
                reason);
    else if (reports && !is_named)
        report_tcp(reason);
    return WEFT_OK;
}

// The transport that has a trial, if the rules name it or ask about adapters.
static const weft_transport *find_candidate(void) {
    weft_stack without_adapters = {0};
    state = FAILED;
    rules_have_asked = false;
    weft_stack_choose(&(weft_situation){.locality = WEFT_REMOTE}, &without_adapters);
    state = UNTRIED;
    for (int i = 0; i < weft_transport_slot.count; i++) {
        is_named = transport_at(i) == without_adapters.transport;
        if (transport_at(i)->trial && (is_named || rules_have_asked))
            return transport_at(i);
    }
    return NULL;
}

int weft_adapters_try(void) {
    const weft_transport *candidate =
        weft_host.ranks < weft_self.boot.size ? find_candidate() : NULL;
    if (!candidate)
        return WEFT_OK;
    bool is_first = weft_self.boot.rank == 0;
    if (weft_job_can_move()) {
        if (is_first && !is_named && has_adapter(0))
            report_tcp("its ranks can move, perhaps to a host without an adapter; if all hosts "
                       "have one, set WEFT_TRANSPORT=ofi");
        return WEFT_OK;
    }
    if (is_named || has_adapter(0))
        return hold_trial(candidate->trial);
    state = FAILED;
    reports_unused = is_first;
    return is_first ? WEFT_OK : publish_presence();
}

void weft_adapters_report_unused(void) {
    int last = weft_self.boot.size - 1, step = (last + MOST_ASKED - 1) / MOST_ASKED;
    for (int rank = last; reports_unused && rank > 0; rank -= step) {
        if (has_adapter(rank) && require_adapter()) {
            report_tcp(weft_error_text());
            return;
        }
    }
}
