// The supervisor's loop: it serves the ranks, judges how each one ends, and ends the job.
#include "cli/mpiexec/job.h"

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/setting.h"
#include "cli/mpiexec/relay.h"

enum { STATUS_TIMEOUT = 124, STATUS_CANNOT_RUN = 127 };

// How many seconds processes get to end by themselves: after a failure, after the last rank of a
// good job, and after a signal from the user.
static const double failure_grace = 0.5, leftover_grace = 2;
static double signal_grace = 3;

static void signal_ranks(const weft_job *job, int signal) {
    for (int i = 0; i < job->size; i++)
        weft_signal_child(job->ranks[i].process, true, signal);
}

void weft_job_end(weft_job *job, int status, const char *format, ...) {
    if (job->ending)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(job->message, sizeof job->message, format, arguments);
    va_end(arguments);
    job->ending = true;
    job->status = status;
    job->deadline = weft_deadline(failure_grace);
    signal_ranks(job, SIGTERM);
}

static void judge_exit(weft_job *job, const weft_rank *rank, int how) {
    int status = WIFEXITED(how) ? WEXITSTATUS(how) : 128 + WTERMSIG(how);
    if (WIFSIGNALED(how))
        weft_job_end(job, status, "rank %d was killed by signal %d (%s)", rank->number,
                     WTERMSIG(how), strsignal(WTERMSIG(how)));
    else if (rank->initialized && !rank->finalized)
        weft_job_end(job, status ?: 1, "rank %d exited with status %d without calling MPI_Finalize",
                     rank->number, status);
    else if (status && !rank->finalized)
        weft_job_end(job, status, "rank %d exited with status %d", rank->number, status);
    if (!job->status && !*job->message)
        job->status = status;
    job->absent = rank;
    weft_check_barrier(job);
}

static weft_rank *find_rank(const weft_job *job, pid_t process) {
    for (int i = 0; i < job->size; i++) {
        if (job->ranks[i].process == process)
            return &job->ranks[i];
    }
    return NULL;
}

// Returns whether any child is left.
static bool reap(weft_job *job) {
    int how;
    pid_t process;
    while ((process = waitpid(-1, &how, WNOHANG)) > 0) {
        weft_rank *rank = find_rank(job, process);
        if (!rank)
            continue;
        rank->process = 0;
        weft_serve(job, rank); // its last words may be an abort
        judge_exit(job, rank, how);
        if (!--job->running && !job->ending)
            job->deadline = weft_deadline(leftover_grace);
    }
    return process == 0;
}

static void pass_on_signals(weft_job *job) {
    struct signalfd_siginfo caught;
    while (read(job->supervision.signals, &caught, sizeof caught) > 0) {
        int signal = (int)caught.ssi_signo;
        if (signal != SIGCHLD)
            signal_ranks(job, signal);
        bool fatal = signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
        if (fatal && !job->ending) {
            job->ending = true;
            job->deadline = weft_deadline(signal_grace);
        }
    }
}

static void supervise(weft_job *job) {
    while (reap(job) && (job->running || !job->ending)) {
        int patience = weft_milliseconds_until(job->deadline);
        if (!patience && (job->ending || !job->running))
            return;
        if (!patience)
            weft_job_end(job, STATUS_TIMEOUT, "the job ran into its time-out of %d seconds",
                         job->launch->timeout);

        struct epoll_event ready[64];
        int count = epoll_wait(job->events, ready, WEFT_COUNT(ready), patience);
        for (int i = 0; i < count; i++) {
            if (ready[i].data.ptr == &job->supervision.guard)
                return;
            if (ready[i].data.ptr == &job->supervision.signals)
                pass_on_signals(job);
            else
                weft_serve(job, ready[i].data.ptr);
        }
    }
}

static int watch(const weft_job *job, int *descriptor) {
    struct epoll_event readable = {.events = EPOLLIN, .data.ptr = descriptor};
    if (epoll_ctl(job->events, EPOLL_CTL_ADD, *descriptor, &readable))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    return WEFT_OK;
}

static int prepare(weft_job *job) {
    job->events = epoll_create1(EPOLL_CLOEXEC);
    WEFT_TRY(weft_setting_number("WEFT_GRACE", &signal_grace));
    WEFT_TRY(watch(job, &job->supervision.signals));
    WEFT_TRY(watch(job, &job->supervision.guard));
    return weft_relay_start();
}

// With no rank left to look after, the supervisor may die like any program that waits to write.
static void become_mortal(pid_t guard) {
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGINT);
    sigaddset(&fatal, SIGTERM);
    while (sigtimedwait(&fatal, NULL, &(struct timespec){0}) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != guard)
        _exit(1);
}

int weft_job_run(const weft_launch *launch, const weft_supervision *supervision) {
    weft_job job = {.launch = launch, .supervision = *supervision};
    int failure = prepare(&job);
    if (failure) {
        fprintf(stderr, "mpiexec: %s\n", weft_error_text());
        return weft_exit_status(failure);
    }
    if (launch->timeout)
        job.deadline = weft_deadline(launch->timeout);
    failure = weft_ranks_start(&job);
    if (failure) {
        int status = failure != WEFT_ERR_INPUT ? 1 : job.ranks ? STATUS_CANNOT_RUN : 2;
        weft_job_end(&job, status, "%s", weft_error_text());
    }

    supervise(&job);
    if (job.running && !job.status && !*job.message)
        job.status = 128 + SIGKILL;
    signal_ranks(&job, SIGKILL);
    weft_kill_descendants();

    become_mortal(supervision->guard_process);
    if (weft_relay_finish()) {
        fprintf(stderr, "mpiexec: %s\n", weft_error_text());
        job.status = job.status ?: 1;
    }
    if (*job.message)
        fprintf(stderr, "mpiexec: %s\n", job.message);
    return job.status;
}
