// Keeps a policy in force on a Slurm cluster, for as long as it runs. gate.h says how.

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/placing.h"
#include "cli/commands/slurm/gate.h"
#include "cli/commands/slurm/listing.h"
#include "cli/commands/slurm/round.h"
#include "plan/allocate.h"
#include "plan/calendar.h"

enum { RENEWALS_IN_LEASE = 4, SHORTEST_LEASE = 2, LONGEST_LEASE = 3600, READINGS = 5 };

// The triggers stay for as long as any job has a pin.
static int undo_pins(json_t *result) {
    long undone, left;
    int failure = WEFT_ERR_PENDING;
    for (int i = 0; failure == WEFT_ERR_PENDING && i < READINGS; i++)
        failure = weft_gate_unpin_all(&undone, &left);
    WEFT_TRY(failure);
    weft_put_whole(result, "unpinned", undone);
    return left ? WEFT_OK : weft_lease_clear_triggers();
}

static int release_if_lapsed(json_t *result) {
    // Slurm starts a trigger's program with its standard streams closed.
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return weft_fail(WEFT_ERR_SYSTEM, "cannot open /dev/null: %m");
    }
    bool live;
    WEFT_TRY(weft_lease_is_live(&live));
    json_object_set_new(result, "in_force", json_boolean(live));
    return live ? WEFT_OK : undo_pins(result);
}

// Only a round that succeeds renews the lease, so Slurm goes on alone if they keep failing.
static void keep_in_force(weft_enforcer *enforcer, double interval, int lease,
                          const sigset_t *stops) {
    uint64_t renewal = weft_deadline((double)lease / RENEWALS_IN_LEASE);
    int failure;
    do {
        failure = weft_enforce_round(enforcer);
        if (!failure && weft_now() >= renewal) {
            failure = weft_lease_renew(lease);
            renewal = failure ? renewal : weft_deadline((double)lease / RENEWALS_IN_LEASE);
        }
        if (failure && failure != WEFT_ERR_PENDING)
            fprintf(stderr, "weft enforce: %s\n", weft_error_text());
    } while (!weft_pause_unless_stopped(stops, failure == WEFT_ERR_PENDING ? 0.01 : interval));
}

static int begin_lease(int seconds) {
    int failure = weft_lease_renew(seconds);
    if (!failure)
        return WEFT_OK;
    WEFT_SCOPED char *cause = weft_copy_text(weft_error_text());
    weft_lease_end();
    return weft_fail(failure, "%s", cause);
}

static int read_times(const weft_arguments *arguments, double *interval, double *lease) {
    WEFT_TRY(weft_option_duration(arguments, "interval", interval));
    WEFT_TRY(weft_option_duration(arguments, "lease", lease));
    if (*lease < SHORTEST_LEASE || *lease > LONGEST_LEASE)
        return weft_fail(WEFT_ERR_INPUT, "--lease must be from %d to %d seconds", SHORTEST_LEASE,
                         LONGEST_LEASE);
    if (*interval < 0.01 || *interval > *lease / RENEWALS_IN_LEASE)
        return weft_fail(WEFT_ERR_INPUT, "--interval must be from 10ms to a quarter of the lease");
    return WEFT_OK;
}

static int run(const weft_arguments *arguments, json_t *result) {
    if (weft_option_given(arguments, "release"))
        return release_if_lapsed(result);
    double interval = 2, lease = 120;
    WEFT_TRY(read_times(arguments, &interval, &lease));
    static weft_enforcer enforcer;
    static weft_fabric *fabric;
    const weft_allocation_policy *policy;
    WEFT_TRY(
        weft_allocation_policy_find(weft_option_text(arguments, "policy", "default"), &policy));
    WEFT_TRY(weft_class_find(weft_option_text(arguments, "class", "insensitive"),
                             &enforcer.usual_class));
    WEFT_TRY(weft_open_fabric(arguments, arguments->operands[0], &fabric));
    enforcer.fabric = fabric;
    enforcer.patience = lease;
    enforcer.separates = weft_policy_separates(policy);
    enforcer.calendar = weft_calendar_make(fabric, policy);
    sigset_t stops = weft_block_stop_signals();
    signal(SIGPIPE, SIG_IGN); // a log that closes is no reason to stop
    WEFT_TRY(weft_lease_prepare());
    WEFT_TRY(begin_lease((int)lease));
    fprintf(stderr, "weft: %s is in force on %d hosts\n", policy->name, fabric->hosts);
    keep_in_force(&enforcer, interval, (int)lease, &stops);
    weft_put_text(result, "policy", policy->name);
    weft_put_whole(result, "changes", enforcer.changes);
    int ending = weft_lease_end();
    return undo_pins(result) ?: ending;
}

const weft_command weft_command_enforce = {
    .name = "enforce",
    .operands = "[FABRIC]",
    .summary = "Keep a policy in force for all of Slurm's jobs, until stopped",
    .details =
        "Run it as SlurmUser on the controller's host. It chooses where each job may run, and\n"
        "Slurm when. Without FABRIC, the network is Slurm's topology. slurm.conf needs\n"
        "  JobSubmitPlugins=lua\n"
        "  Licenses=weft:10000000,weft_pin:10000000,weft_sensitive:10000000\n"
        "and beside it job_submit.lua from share/weft/slurm. A job is sensitive if it is\n"
        "submitted with --comment=weft:sensitive.\n\n" WEFT_POLICY_HELP,
    .options =
        (const weft_option[]){
            {"policy", "POLICY", "how to choose hosts (default)"},
            {"class", "CLASS", "of jobs whose comment gives none (insensitive)"},
            {"interval", "TIME", "between readings of the queue (2s)"},
            {"lease", "TIME", "after which Slurm goes on alone if this is killed (120s)"},
            {"release", NULL, "only undo the pins left by one whose lease has run out"},
            WEFT_FABRIC_OPTIONS,
            {0},
        },
    .run = run,
};
