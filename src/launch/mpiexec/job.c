#include "launch/mpiexec/job.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "base/setting.h"
#include "boot/agent.h"
#include "launch/agent/agent.h"
#include "launch/agent/guard.h"
#include "launch/agent/input.h"
#include "launch/agent/loop.h"
#include "launch/agent/tree/tree.h"
#include "launch/mpiexec/agents.h"
#include "launch/mpiexec/moves.h"
#include "launch/mpiexec/relay.h"
#include "launch/options/options.h"

enum { STATUS_TIMEOUT = 124 };

weft_job_map weft_job;
int weft_first_rank;

// How many seconds ranks get to end by themselves: after a failure, and after a signal. Batch
// systems commonly allow 30 between SIGTERM and SIGKILL.
static const double failure_grace = 0.5;
static double signal_grace = 25;

// `timeout` and `pkill` send one signal by two ways, so the next counts only after so many seconds.
static const double echo_seconds = 0.25;

static struct {
    bool *has_exited;      // by rank
    int exited, last_exit; // how many have, and with what flags
    bool ending;
    int status;
    char message[2048]; // why the job ended early

    int signal;         // that is ending the job, or 0
    uint64_t echo_ends; // of that signal

    bool by_abort; // and no crash has been heard of since

    int absent_rank, absent_agent; // the first rank to exit
    bool absent_had_initialized;
} job = {.last_exit = WEFT_OF_PROXY};

static void on_timeout(void) {
    weft_job_end(STATUS_TIMEOUT, "the job ran into its time-out of %d seconds",
                 weft_launch.timeout);
}

static WEFT_PRINTF(1) void kill_ranks(const char *format, ...) {
    if (!job.status)
        job.status = 128 + SIGKILL;
    if (!*job.message)
        WEFT_PRINT_ARGUMENTS(job.message, sizeof job.message, format);
    job.ending = true;
    weft_agent_finish(WEFT_FINISH_NOW);
}

static void on_grace_over(void) {
    if (!job.signal)
        weft_agent_finish(WEFT_FINISH_NOW);
    else
        kill_ranks("the ranks were killed, since they still ran %g s after signal %d (%s); "
                   "WEFT_GRACE allows more",
                   signal_grace, job.signal, strsignal(job.signal));
}

static weft_alarm timeout = {.ring = on_timeout}, grace = {.ring = on_grace_over};

static void signal_ranks(int agent, int signal) {
    weft_tree_down((weft_tree_message){WEFT_ORDER_SIGNAL, agent, .number = signal});
}

// A script may die of SIGTERM at once, while the program that it started still saves its work. But
// a shell's background commands ignore SIGINT and SIGQUIT, and would be waited for in vain.
static void finish_if_over(void) {
    if (weft_agents_have_started() && job.exited < weft_job.size)
        return;
    weft_alarm_cancel(&timeout);
    if (!job.ending)
        weft_agent_finish(WEFT_FINISH_WELL);
    else if (job.signal == SIGTERM || job.signal == SIGHUP)
        weft_agent_finish(WEFT_FINISH_PATIENTLY);
    else
        weft_agent_finish(WEFT_FINISH_NOW);
}

static void begin_to_end(int signal, double seconds) {
    job.ending = true;
    weft_alarm_cancel(&timeout);
    weft_alarm_set(&grace, seconds);
    signal_ranks(WEFT_ALL_AGENTS, signal);
    finish_if_over();
}

bool weft_job_is_ending(void) {
    return job.ending || weft_agent.finish;
}

void weft_job_end(int status, const char *format, ...) {
    if (job.ending)
        return;
    WEFT_PRINT_ARGUMENTS(job.message, sizeof job.message, format);
    job.status = status;
    begin_to_end(SIGTERM, failure_grace);
}

void weft_job_fail(int failure) {
    weft_job_end(weft_exit_status(failure), "%s", weft_error_text());
}

void weft_job_explain(const char *words) {
    size_t used = strlen(job.message);
    snprintf(job.message + used, sizeof job.message - used, " (%s)", words);
}

static void judge_exit(const weft_tree_message *report) {
    int rank = weft_first_rank + report->rank, status = weft_shell_status(report->number);
    const char *host = weft_agents_host(report->agent);
    bool initialized = report->flags & WEFT_HAD_INITIALIZED;
    bool finalized = report->flags & WEFT_HAD_FINALIZED;
    if (report->flags & WEFT_OF_PROXY)
        weft_job_end(status, "the proxy of rank %d ended with status %d, on host %s", rank, status,
                     host);
    else if (WIFSIGNALED(report->number))
        weft_job_end(status, "rank %d was killed by signal %d (%s), on host %s", rank,
                     WTERMSIG(report->number), strsignal(WTERMSIG(report->number)), host);
    else if (initialized && !finalized)
        weft_job_end(status ?: 1,
                     "rank %d exited with status %d without calling MPI_Finalize, on host %s", rank,
                     status, host);
    else if (status && !finalized)
        weft_job_end(status, "rank %d exited with status %d, on host %s", rank, status, host);
    if (!job.status && !*job.message)
        job.status = status;
}

// The peers of a rank that has crashed abort the job, and if its agent is slow they are heard
// first.
static void mention_crash(const weft_tree_message *report) {
    bool has_crashed = WIFSIGNALED(report->number) && WTERMSIG(report->number) != SIGTERM;
    if (!job.by_abort || !has_crashed)
        return;
    job.by_abort = false;
    WEFT_SCOPED char *words =
        weft_format("rank %d was killed by signal %d, on host %s", weft_first_rank + report->rank,
                    WTERMSIG(report->number), weft_agents_host(report->agent));
    weft_job_explain(words);
}

static void take_exit(const weft_tree_message *report) {
    if (!job.has_exited)
        job.has_exited = WEFT_NEW(bool, weft_job.size);
    if (job.has_exited[report->rank]) // and this is its proxy
        return;
    job.has_exited[report->rank] = true;
    job.last_exit = report->flags;
    weft_relay_take(report);
    judge_exit(report);
    mention_crash(report);
    job.exited++;
    if (job.exited == 1 && !job.ending) {
        job.absent_rank = report->rank;
        job.absent_agent = report->agent;
        job.absent_had_initialized = report->flags & WEFT_HAD_INITIALIZED;
        weft_tree_down((weft_tree_message){WEFT_ORDER_ABSENT, .agent = WEFT_ALL_AGENTS});
    }
    finish_if_over();
}

static bool is_fatal(int signal) {
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

static void take_first_signal(int agent, int signal) {
    job.signal = signal;
    job.echo_ends = weft_deadline(echo_seconds);
    if (agent != WEFT_ROOT_AGENT)
        snprintf(job.message, sizeof job.message, "the agent on host %s got signal %d (%s)",
                 weft_agents_host(agent), signal, strsignal(signal));
    if (agent != WEFT_ROOT_AGENT || !weft_agents_have_started())
        job.status = 128 + signal;
    begin_to_end(signal, signal_grace);
}

// A batch system signals every host, so only mpiexec's own signals count as a second.
static void take_signal(int agent, int signal) {
    if (signal == SIGKILL && agent == WEFT_ROOT_AGENT)
        kill_ranks("mpiexec was killed");
    else if (signal == SIGKILL)
        weft_agents_lose(agent, "it was killed");
    else if (!is_fatal(signal))
        signal_ranks(agent == WEFT_ROOT_AGENT ? WEFT_ALL_AGENTS : agent, signal);
    else if (!job.ending)
        take_first_signal(agent, signal);
    else if (agent == WEFT_ROOT_AGENT && job.signal && weft_now() >= job.echo_ends)
        kill_ranks(
            "the ranks were killed at a second signal, before the %g s of WEFT_GRACE were up",
            signal_grace);
}

static void hear(const weft_tree_message *report) {
    const char *host = weft_agents_host(report->agent);
    switch (report->kind) {
    case WEFT_REPORT_OUTPUT:
        weft_relay_take(report);
        break;
    case WEFT_REPORT_INPUT_TAKEN:
        weft_input_send_more();
        break;
    case WEFT_REPORT_EXITED:
        take_exit(report);
        break;
    case WEFT_REPORT_SIGNALLED:
        take_signal(report->agent, report->number);
        break;
    case WEFT_REPORT_ABORTED:
        job.by_abort |= !job.ending;
        weft_job_end(report->number & 0xff, "rank %d aborted the job with status %d, on host %s",
                     weft_first_rank + report->rank, report->number, host);
        break;
    case WEFT_REPORT_STUCK:
        weft_job_end(1, "rank %d has exited, but other ranks wait for it in %s; it ran on host %s",
                     job.absent_rank, job.absent_had_initialized ? "MPI" : "MPI_Init",
                     weft_agents_host(job.absent_agent));
        break;
    case WEFT_REPORT_FAILED:
        weft_job_end(report->number, "%s, on host %s", report->payload, host);
        break;
    case WEFT_REPORT_READY:
    case WEFT_REPORT_LOGIN_ENDED:
    case WEFT_REPORT_LOST:
        weft_agents_hear(report);
        break;
    default:
        weft_moves_hear(report);
    }
}

// With no rank left to look after, the supervisor may die like any program that waits to write.
static void unblock_fatal_signals(void) {
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGINT);
    sigaddset(&fatal, SIGTERM);
    while (sigtimedwait(&fatal, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    weft_die_with(weft_guard.process);
}

int weft_job_run(bool spawned, weft_job_outcome *outcome) {
    static const weft_tree_root root = {
        .hear = hear, .has_place_for = weft_agents_have_place_for, .admit = weft_agents_admit};
    WEFT_TRY(weft_setting_number("WEFT_GRACE", &signal_grace));
    weft_agent.root = &root;
    WEFT_TRY(weft_agent_start(spawned));
    if (weft_launch.timeout)
        weft_alarm_set(&timeout, weft_launch.timeout);
    WEFT_TRY(weft_agents_start());
    weft_agent_run();

    unblock_fatal_signals();
    if (weft_relay_finish()) {
        fprintf(stderr, "mpiexec: %s\n", weft_error_text());
        if (!job.status)
            job.status = 1;
    }
    if (*job.message)
        fprintf(stderr, "mpiexec: %s\n", job.message);
    *outcome = (weft_job_outcome){job.status, job.last_exit};
    return WEFT_OK;
}
