// The supervisor's loop: it serves the ranks, judges how each one ends, and ends the job.
#include "launch/mpiexec/job.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"

enum { STATUS_TIMEOUT = 124, STATUS_CANNOT_RUN = 127 };

struct weft_run weft_run;

// How many seconds processes get to end by themselves: after a failure, after the last rank of a
// good job, and after a signal from the user.
static const double failure_grace = 0.5, leftover_grace = 2;
static double signal_grace = 3;

static void signal_ranks(int signal) {
    for (int i = 0; i < weft_run.started; i++)
        weft_signal_child(weft_run.ranks[i].process, true, signal);
}

void weft_run_end(int status, const char *format, ...) {
    if (weft_run.ending)
        return;
    WEFT_PRINT_ARGUMENTS(weft_run.message, sizeof weft_run.message, format);
    weft_run.ending = true;
    weft_run.status = status;
    weft_run.deadline = weft_deadline(failure_grace);
    signal_ranks(SIGTERM);
}

static void judge_exit(const weft_rank *rank, int how) {
    int status = WIFEXITED(how) ? WEXITSTATUS(how) : 128 + WTERMSIG(how);
    if (WIFSIGNALED(how))
        weft_run_end(status, "rank %d was killed by signal %d (%s)", rank->number, WTERMSIG(how),
                     strsignal(WTERMSIG(how)));
    else if (rank->initialized && !rank->finalized)
        weft_run_end(status ?: 1, "rank %d exited with status %d without calling MPI_Finalize",
                     rank->number, status);
    else if (status && !rank->finalized)
        weft_run_end(status, "rank %d exited with status %d", rank->number, status);
    if (!weft_run.status && !*weft_run.message)
        weft_run.status = status;
    weft_run.absent = rank;
    weft_check_barrier();
}

// Returns whether any child is left.
static bool reap(void) {
    int how;
    pid_t process;
    while ((process = waitpid(-1, &how, WNOHANG)) > 0) {
        weft_rank *rank = weft_run.ranks, *end = rank + weft_run.started;
        while (rank < end && rank->process != process)
            rank++;
        if (rank == end)
            continue;
        rank->process = 0;
        weft_serve(rank); // its last words may be an abort
        judge_exit(rank, how);
        weft_run.running--;
        if (!weft_run.running && !weft_run.ending)
            weft_run.deadline = weft_deadline(leftover_grace);
    }
    return process == 0;
}

static void pass_on_signals(void) {
    struct signalfd_siginfo caught;
    while (read(weft_run.signals, &caught, sizeof caught) > 0) {
        int signal = (int)caught.ssi_signo;
        if (signal != SIGCHLD)
            signal_ranks(signal);
        bool fatal = signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
        if (fatal && !weft_run.ending) {
            weft_run.ending = true;
            weft_run.deadline = weft_deadline(signal_grace);
        }
    }
}

static void supervise(void) {
    while (getppid() == weft_run.guard && reap() && (weft_run.running || !weft_run.ending)) {
        int timeout = weft_milliseconds_until(weft_run.deadline);
        if (!timeout && (weft_run.ending || !weft_run.running))
            return;
        if (!timeout)
            weft_run_end(STATUS_TIMEOUT, "the job ran into its time-out of %d seconds",
                         weft_launch.timeout);

        struct epoll_event ready[64];
        int count = epoll_wait(weft_run.events, ready, WEFT_COUNT(ready), timeout);
        for (int i = 0; i < count; i++) {
            if (ready[i].data.ptr)
                weft_serve(ready[i].data.ptr);
            else
                pass_on_signals();
        }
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
    weft_die_with(weft_run.guard);
}

int weft_supervise(void) {
    WEFT_TRY(weft_setting_number("WEFT_GRACE", &signal_grace));
    weft_run.events = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(weft_run.events, EPOLL_CTL_ADD, weft_run.signals, &readable))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    WEFT_TRY(weft_relay_start());
    if (weft_launch.timeout)
        weft_run.deadline = weft_deadline(weft_launch.timeout);
    int failure = weft_ranks_start();
    bool cannot_run = failure == WEFT_ERR_INPUT && weft_run.started;
    if (failure)
        weft_run_end(cannot_run ? STATUS_CANNOT_RUN : weft_exit_status(failure), "%s",
                     weft_error_text());

    supervise();
    if (weft_run.running && !weft_run.status && !*weft_run.message)
        weft_run.status = 128 + SIGKILL;
    signal_ranks(SIGKILL);
    weft_kill_descendants();

    unblock_fatal_signals();
    if (weft_relay_finish()) {
        fprintf(stderr, "mpiexec: %s\n", weft_error_text());
        if (!weft_run.status)
            weft_run.status = 1;
    }
    if (*weft_run.message)
        fprintf(stderr, "mpiexec: %s\n", weft_run.message);
    return WEFT_OK;
}
