#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/thread.h"
#include "launch/mpiexec/job.h"

static pid_t adopter;    // this process, if all that descends from it is the job's
static int spawner = -1; // a socket
static int typed = -1;   // a pipe for the input, if that is a terminal

static void adopt_orphans(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    adopter = getpid();
}

static bool has_child(idtype_t kind, pid_t process) {
    return !waitid(kind, (id_t)process, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT);
}

// A child's id cannot be reused until it is reaped, neither for a process nor for a group.
bool weft_signal_child(pid_t child, bool with_group, int signal) {
    if (child <= 1 || !has_child(P_PID, child))
        return false;
    if (with_group && kill(-child, signal) == 0)
        return true;
    return kill(child, signal) == 0;
}

// /proc only suggests the ids, since it may be that of another PID namespace.
static int kill_children(void) {
    int killed = 0;
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    for (struct dirent *entry = readdir(processes); entry; entry = readdir(processes)) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (weft_signal_child(process, false, SIGKILL))
            killed++;
    }
    closedir(processes);
    return killed;
}

// The children of each generation that dies are adopted here, and die in the next round.
void weft_kill_descendants(void) {
    if (adopter != getpid())
        return;
    for (;;) {
        pid_t reaped = waitpid(-1, NULL, WNOHANG);
        if (reaped < 0)
            return;
        if (reaped)
            continue;
        int killed = kill_children();
        if (!killed)
            return;
        while (killed--)
            wait(NULL);
    }
}

static int catch_signals(void) {
    static const int caught[] = {SIGCHLD, SIGINT,  SIGTERM, SIGQUIT, SIGUSR1,
                                 SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGHUP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < WEFT_COUNT(caught); i++)
        sigaddset(&set, caught[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    for (size_t i = 0; i < WEFT_COUNT(caught); i++) {
        // The ranks inherit these actions. Under nohup, a hang-up stays ignored.
        if (signal(caught[i], SIG_DFL) == SIG_IGN && caught[i] == SIGHUP) {
            signal(SIGHUP, SIG_IGN);
            sigdelset(&set, SIGHUP);
        }
    }
    int signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

    // With these blocked, the call that would have raised one fails or goes ahead instead.
    sigaddset(&set, SIGPIPE);
    sigaddset(&set, SIGTTIN);
    sigaddset(&set, SIGTTOU);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signals;
}

static _Noreturn void leave(int status) {
    if (spawner >= 0)
        send(spawner, &(unsigned char){status}, 1, MSG_NOSIGNAL);
    _exit(status);
}

// The supervisor may have become srun or Hydra, which need a moment to end their distant ranks.
static _Noreturn void follow_spawner(pid_t supervisor) {
    weft_signal_child(supervisor, false, SIGTERM);
    for (int tries = 0; tries < 50 && !waitpid(supervisor, NULL, WNOHANG); tries++)
        poll(NULL, 0, 10);
    weft_kill_descendants();
    _exit(1);
}

static void handle_signals(pid_t supervisor) {
    struct signalfd_siginfo caught;
    while (read(weft_run.signals, &caught, sizeof caught) > 0) {
        if (caught.ssi_signo != SIGCHLD)
            weft_signal_child(supervisor, false, (int)caught.ssi_signo);
        if (caught.ssi_signo == SIGTSTP)
            raise(SIGSTOP);
    }
    int status;
    if (waitpid(supervisor, &status, WNOHANG) != supervisor)
        return;
    if (WIFEXITED(status))
        leave(WEXITSTATUS(status));
    weft_kill_descendants();
    fprintf(stderr, "mpiexec: the job's supervisor was killed by signal %d\n", WTERMSIG(status));
    leave(128 + WTERMSIG(status));
}

// Only the terminal's foreground group may read it, and the ranks are in groups of their own.
static void *pass_on_typing(void *unused) {
    for (;;) {
        char text[PIPE_BUF];
        poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1);
        ssize_t length = read(STDIN_FILENO, text, sizeof text);
        if (length < 0 && tcgetpgrp(STDIN_FILENO) > 0) // in the background
            poll(NULL, 0, 200);
        else if (length <= 0 || !weft_write_all(typed, text, (size_t)length))
            break;
    }
    close(typed);
    return unused;
}

static _Noreturn void guard(pid_t supervisor) {
    if (typed >= 0 && weft_thread_create(&(pthread_t){0}, pass_on_typing, NULL))
        close(typed);
    for (;;) {
        struct pollfd watched[] = {{weft_run.signals, POLLIN, 0}, {spawner, POLLIN, 0}};
        poll(watched, WEFT_COUNT(watched), -1);
        handle_signals(supervisor);
        if (watched[1].revents)
            follow_spawner(supervisor);
    }
}

// Returns in a child, in a group of its own, which this process stays to guard.
static int fork_guarded(void) {
    weft_run.guard = getpid();
    pid_t child = fork();
    if (child < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    if (child > 0)
        guard(child);
    setpgid(0, 0);
    close(typed);
    close(spawner);
    typed = -1;
    spawner = -1;
    return WEFT_OK;
}

void weft_die_with(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
}

int weft_guard_start(bool spawned) {
    if (spawned) {
        spawner = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(STDIN_FILENO);
    }
    // A closed standard stream would lend its number to one of the pipes.
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    }
    int input[2] = {STDIN_FILENO, -1};
    weft_run.signals = catch_signals();
    if (weft_run.signals < 0 || (isatty(STDIN_FILENO) && pipe2(input, O_CLOEXEC)))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    weft_run.input = input[0];
    typed = input[1];

    // After `helper & exec mpiexec`, this process has children that are not the job's, and could
    // not tell their orphans from the job's. So it leaves the adopting to a second guard.
    if (has_child(P_ALL, 0)) {
        WEFT_TRY(fork_guarded());
        weft_die_with(weft_run.guard);
    }
    adopt_orphans();
    WEFT_TRY(fork_guarded());

    // Under its own name and in its own group, it outlives `pkill -9 mpiexec` and `timeout -s 9`.
    prctl(PR_SET_NAME, "weft-supervisor");
    prctl(PR_SET_PDEATHSIG, SIGCHLD); // which wakes it, to find that it has another parent
    adopt_orphans();
    return WEFT_OK;
}
