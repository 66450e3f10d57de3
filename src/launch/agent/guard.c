#include "launch/agent/guard.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/thread.h"
#include "launch/agent/leftovers.h"

struct weft_guard weft_guard;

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

bool weft_has_child_in_group(pid_t group) {
    return group > 1 && has_child(P_PGID, group);
}

// A child's id cannot be reused until it is reaped, and nor can that of its group.
bool weft_signal_child(pid_t child, int signal) {
    return child > 1 && has_child(P_PID, child) && kill(child, signal) == 0;
}

bool weft_signal_group(pid_t group, int signal) {
    return weft_has_child_in_group(group) && kill(-group, signal) == 0;
}

// /proc only suggests the ids, since it may be that of another PID namespace.
static weft_ints kill_children(bool (*is_spared)(pid_t child)) {
    weft_ints killed = {0};
    DIR *processes = opendir("/proc");
    if (!processes)
        return killed;
    for (struct dirent *entry = readdir(processes); entry; entry = readdir(processes)) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        if (!(is_spared && is_spared(process)) && weft_signal_child(process, SIGKILL))
            WEFT_PUSH(killed, process);
    }
    closedir(processes);
    return killed;
}

// The children of each generation that dies are adopted here, and die in the next round.
void weft_kill_descendants(bool (*is_spared)(pid_t child)) {
    while (adopter == getpid() && has_child(P_ALL, 0)) {
        WEFT_SCOPED weft_ints killed = kill_children(is_spared);
        if (!killed.count)
            return;
        for (size_t i = 0; i < killed.count; i++)
            waitpid(killed.items[i], NULL, 0);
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

enum { SLURM_HEAD_START_MS = 100 };

bool weft_is_slurm(pid_t sender) {
    WEFT_SCOPED char *path = weft_format("/proc/%d/comm", sender), *name = NULL;
    return !weft_read_text(path, 1, &name) && !strcmp(name, "slurmstepd\n");
}

static void handle_signals(pid_t supervisor) {
    struct signalfd_siginfo caught;
    while (read(weft_guard.signals, &caught, sizeof caught) > 0) {
        // If the supervisor gets Slurm's signal too, it must see that one first.
        if (caught.ssi_signo != SIGCHLD && weft_is_slurm((pid_t)caught.ssi_pid))
            poll(NULL, 0, SLURM_HEAD_START_MS);
        if (caught.ssi_signo != SIGCHLD)
            weft_signal_child(supervisor, (int)caught.ssi_signo);
        if (caught.ssi_signo == SIGTSTP)
            raise(SIGSTOP);
    }
    int status;
    if (waitpid(supervisor, &status, WNOHANG) != supervisor)
        return;
    if (WIFEXITED(status))
        leave(WEXITSTATUS(status));
    weft_kill_descendants(NULL);
    weft_leftovers_remove("");
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    fprintf(stderr, "mpiexec: the job's supervisor was killed by signal %d, on host %s\n",
            WTERMSIG(status), host);
    leave(128 + WTERMSIG(status));
}

static void *copy_input(void *argument) {
    static char text[64 << 10];
    const int *ends = argument;
    for (;;) {
        poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1);
        ssize_t length = read(ends[0], text, sizeof text);
        if (length < 0 && tcgetpgrp(ends[0]) > 0) // in the background
            poll(NULL, 0, 200);
        else if (length <= 0 || !weft_write_all(ends[1], text, (size_t)length))
            break;
    }
    close(ends[1]);
    return NULL;
}

void weft_copy_input(int source, int sink) {
    static int ends[2];
    ends[0] = source;
    ends[1] = sink;
    pthread_t thread;
    if (weft_thread_create(&thread, copy_input, ends))
        close(sink);
    else
        pthread_detach(thread);
}

static _Noreturn void guard(pid_t supervisor) {
    // Only the terminal's foreground group may read it, and the ranks are in groups of their own.
    if (typed >= 0)
        weft_copy_input(STDIN_FILENO, typed);
    for (;;) {
        struct pollfd watched[] = {{weft_guard.signals, POLLIN, 0}, {spawner, POLLIN, 0}};
        poll(watched, WEFT_COUNT(watched), -1);
        handle_signals(supervisor);
        if (watched[1].revents) // the spawner has gone, and the supervisor will find this gone too
            _exit(1);
    }
}

// Returns in a child, in a group of its own, which this process stays to guard.
static int fork_guarded(void) {
    weft_guard.process = getpid();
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
    weft_guard.signals = catch_signals();
    if (weft_guard.signals < 0 || (isatty(STDIN_FILENO) && pipe2(input, O_CLOEXEC)))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    WEFT_TRY(weft_leftovers_start());
    weft_guard.input = input[0];
    typed = input[1];

    // After `helper & exec mpiexec`, this process has children that are not the job's, and could
    // not tell their orphans from the job's. So it leaves the adopting to a second guard.
    if (has_child(P_ALL, 0)) {
        WEFT_TRY(fork_guarded());
        weft_die_with(weft_guard.process);
    }
    adopt_orphans();
    WEFT_TRY(fork_guarded());

    // Under its own name and in its own group, it outlives `pkill -9 mpiexec` and `timeout -s 9`.
    prctl(PR_SET_NAME, "weft-supervisor");
    prctl(PR_SET_PDEATHSIG, SIGCHLD); // which wakes it, to find that it has another parent
    adopt_orphans();
    return WEFT_OK;
}
