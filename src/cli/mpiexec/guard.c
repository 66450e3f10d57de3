#include "cli/mpiexec/guard.h"

#include <dirent.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

static pid_t adopter; // this process, if all that descends from it is the job's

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
    return (with_group && !kill(-child, signal)) || !kill(child, signal);
}

// /proc only suggests the ids, since it may be that of another PID namespace.
static int kill_children(void) {
    int killed = 0;
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));)
        killed += weft_signal_child((pid_t)strtol(entry->d_name, NULL, 10), false, SIGKILL);
    if (processes)
        closedir(processes);
    return killed;
}

// The children of each generation that dies are adopted here, and die in the next round.
void weft_kill_descendants(void) {
    if (adopter != getpid())
        return;
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0;) {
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

static int spawner = -1; // a socket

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

static void handle_signals(int signals, pid_t supervisor) {
    struct signalfd_siginfo caught;
    while (read(signals, &caught, sizeof caught) > 0) {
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

// Only the terminal's foreground group may read it, and the ranks are in groups of their own. So
// what is typed goes to them through the pipe `typed`, which is -1 if the input is not a terminal.
static _Noreturn void guard(int signals, pid_t supervisor, int typed) {
    for (bool has_room = false;;) {
        pid_t foreground = typed >= 0 ? tcgetpgrp(STDIN_FILENO) : -1;
        bool in_background = foreground > 0 && foreground != getpgrp();
        struct pollfd watched[] = {
            {.fd = signals, .events = POLLIN},
            {.fd = typed >= 0 && has_room && !in_background ? STDIN_FILENO : -1, .events = POLLIN},
            {.fd = has_room ? -1 : typed, .events = POLLOUT},
            {.fd = spawner, .events = POLLIN},
        };
        poll(watched, WEFT_COUNT(watched), in_background ? 200 : -1);
        handle_signals(signals, supervisor);
        if (watched[3].revents)
            follow_spawner(supervisor);
        has_room |= watched[2].revents != 0;
        if (!watched[1].revents)
            continue;
        char text[PIPE_BUF];
        ssize_t length = read(STDIN_FILENO, text, sizeof text);
        if (length < 0 && tcgetpgrp(STDIN_FILENO) > 0) // just moved to the background
            continue;
        has_room = false;
        if (length <= 0 || write(typed, text, length) < 0) {
            close(typed);
            typed = -1;
        }
    }
}

// After `helper & exec mpiexec`, this process has children that are not the job's, and could not
// tell their orphans from the job's. So it leaves the adopting to a second guard, which returns.
static int stand_aside(int signals, int *typed) {
    pid_t self = getpid(), second = fork();
    if (second < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    if (second > 0)
        guard(signals, second, *typed);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != self)
        _exit(1);
    setpgid(0, 0);
    close(*typed);
    close(spawner);
    *typed = spawner = -1;
    return WEFT_OK;
}

int weft_guard_start(bool spawned, weft_supervision *supervision) {
    if (spawned) {
        spawner = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(STDIN_FILENO);
    }
    // A closed standard stream would lend its number to one of the pipes.
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    }
    int signals = catch_signals(), life[2], input[2] = {STDIN_FILENO, -1};
    if (signals < 0 || (isatty(STDIN_FILENO) && pipe2(input, O_CLOEXEC)))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    if (has_child(P_ALL, 0))
        WEFT_TRY(stand_aside(signals, &input[1]));

    adopt_orphans();
    pid_t self = getpid(), supervisor = pipe2(life, O_CLOEXEC) ? -1 : fork();
    if (supervisor < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m");
    if (supervisor > 0)
        guard(signals, supervisor, input[1]);

    // Under its own name and in its own group, it outlives `pkill -9 mpiexec` and `timeout -s 9`.
    prctl(PR_SET_NAME, "weft-supervisor");
    setpgid(0, 0);
    adopt_orphans();
    close(spawner);
    close(life[1]);
    close(input[1]);
    *supervision = (weft_supervision){
        .signals = signals, .guard = life[0], .input = input[0], .guard_process = self};
    return WEFT_OK;
}
