#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/portable.h"
#include "base/siphash.h"
#include "boot/agent.h"
#include "boot/ancestry.h"
#include "boot/proxy.h"
#include "engine/core/identity.h"
#include "launch/proxy/clocks.h"
#include "launch/proxy/files.h"
#include "launch/proxy/freezer.h"
#include "launch/proxy/image.h"
#include "launch/proxy/link.h"
#include "launch/proxy/proxy.h"

// The shim keeps the rank's ends open too, to see what the rank has not yet read.
static int ours[WEFT_PIPES], theirs[WEFT_PIPES], link_to_proxy;
static pid_t rank;           // 0 until it is here
static bool is_chosen;       // its copy is, or has been, the one that lives
static int exit_flags;       // weft_exit_flags
static bool was_told_to_end; // by a signal that leaves it time
static bool has_exited;
static int exit_status;
static weft_link_frame frame;
static weft_proxy_message freeze; // the latest request for one
static bool input_pending;        // the proxy waits to hear that the rank has read it

static bool is_from_rank(int pipe) {
    return pipe >= WEFT_PIPE_OUTPUT && pipe <= WEFT_PIPE_REQUESTS;
}

static _Noreturn void quit(void) {
    if (rank > 1) {
        weft_descendants_signal(SIGKILL);
        kill(-rank, SIGKILL);
    }
    weft_image_discard();
    _exit(0);
}

static void tell(int kind, const void *payload, size_t bytes) {
    if (!weft_link_send(link_to_proxy, kind, payload, bytes))
        quit();
}

static void tell_agent(weft_agent_request request) {
    if (weft_agent_ask(request))
        quit();
}

static void report(weft_proxy_message *message, int failure) {
    weft_proxy_set_failure(message, failure);
    tell(WEFT_LINK_MESSAGE, message, sizeof *message);
}

// The pipe for input has one page, so that it is writable exactly when it is empty. Those for
// output are the agent's, which the shim has as its own.
static void make_pipes(void) {
    for (int i = 0; i < WEFT_PIPES; i++) {
        if (i == WEFT_PIPE_OUTPUT || i == WEFT_PIPE_ERRORS) {
            theirs[i] = fcntl(i, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
            continue;
        }
        int ends[2];
        if (pipe2(ends, O_CLOEXEC))
            quit();
        ours[i] = ends[!is_from_rank(i)];
        theirs[i] = ends[is_from_rank(i)];
    }
    fcntl(ours[WEFT_PIPE_INPUT], F_SETPIPE_SZ, PIPE_BUF);
}

static bool is_readable(int descriptor) {
    struct pollfd pipe = {descriptor, POLLIN, 0};
    return poll(&pipe, 1, 0) == 1 && pipe.revents & POLLIN;
}

static void give_key(uint64_t moves) {
    uint8_t key[WEFT_SECRET_BYTES];
    for (size_t at = 0; at < sizeof key; at += WEFT_SIPHASH_BYTES) {
        uint64_t purpose[] = {moves, at};
        weft_siphash(weft_self.secret, purpose, sizeof purpose, key + at);
    }
    weft_write_all(ours[WEFT_PIPE_SHIM], key, sizeof key);
}

// False if the request is for the proxy.
static bool serve_request(weft_proxy_message *message) {
    if (message->kind == WEFT_PROXY_START)
        exit_flags |= WEFT_HAD_INITIALIZED;
    if (message->kind == WEFT_PROXY_FINISH)
        exit_flags |= WEFT_HAD_FINALIZED;
    if (message->kind == WEFT_PROXY_ABORT) {
        tell_agent((weft_agent_request){WEFT_AGENT_ABORTED, .status = message->number});
        return true;
    }
    if (message->kind == WEFT_PROXY_KEY) {
        give_key(message->serial);
        return true;
    }
    if (message->kind == WEFT_PROXY_FREEZE) {
        freeze = *message;
        weft_proxy_set_failure(message, weft_freeze(&freeze));
    } else if (message->kind == WEFT_PROXY_CHILDREN) {
        weft_proxy_set_failure(message, weft_files_check_children(message->number));
    } else if (message->kind == WEFT_PROXY_THAW) {
        weft_thaw();
    } else {
        return false;
    }
    weft_write_all(ours[WEFT_PIPE_SHIM], message, sizeof *message);
    return true;
}

// Sends on as much as has come through one end of a pipe, and says how much that was.
static size_t pass_on(int pipe, int end) {
    size_t most = pipe == WEFT_PIPE_REQUESTS ? sizeof frame.message : WEFT_LINK_ROOM;
    ssize_t got = is_readable(end) ? read(end, frame.payload, most) : 0;
    if (got <= 0)
        return 0;
    if (pipe != WEFT_PIPE_REQUESTS || !serve_request(&frame.message))
        tell(pipe, frame.payload, (size_t)got);
    return (size_t)got;
}

static void pass_on_requests(void) {
    while (pass_on(WEFT_PIPE_REQUESTS, ours[WEFT_PIPE_REQUESTS]))
        continue;
}

// No bytes are the end of the input.
static void feed(int pipe, const char *bytes, size_t count) {
    if (count) {
        weft_write_all(ours[pipe], bytes, count);
    } else if (ours[pipe] >= 0) {
        close(ours[pipe]);
        ours[pipe] = -1;
    }
    input_pending |= pipe == WEFT_PIPE_INPUT && count;
}

static void ask_for_input(void) {
    input_pending = false;
    tell(WEFT_LINK_TAKEN, NULL, 0);
}

// What is unread is put back, in case this copy of the rank is the one to go on.
static void send_unread(int pipe) {
    size_t unread = pass_on(pipe, theirs[pipe]);
    if (unread)
        weft_write_all(ours[pipe], frame.payload, unread);
    else if (ours[pipe] < 0)
        tell(pipe, NULL, 0);
    else if (pipe == WEFT_PIPE_INPUT && input_pending)
        ask_for_input();
}

// A process has one tracer, so a stop signal holds the rank while CRIU has it.
static int make_image(weft_proxy_message *image) {
    uint64_t deadline = weft_deadline(image->timeout);
    WEFT_TRY(weft_files_check_open(link_to_proxy));
    weft_descendants_signal(SIGSTOP);
    weft_thaw();
    weft_proxy_set_failure(image, weft_image_dump(image, link_to_proxy));
    int refrozen = weft_freeze(&freeze);
    WEFT_TRY(weft_proxy_failure(image));
    WEFT_TRY(refrozen);
    return weft_image_send(image, link_to_proxy, deadline);
}

static void dump(weft_proxy_message image) {
    image.number = rank;
    memcpy(image.spared, freeze.spared, sizeof image.spared);
    int failure = make_image(&image);
    if (!failure) {
        pass_on_requests();
        // What this copy has written must come before what the next one writes.
        tell_agent((weft_agent_request){.kind = WEFT_AGENT_FLUSH});
    }
    for (int pipe = 0; !failure && pipe < WEFT_PIPES; pipe++) {
        struct stat status;
        image.inodes[pipe] = fstat(theirs[pipe], &status) ? 0 : status.st_ino;
        if (!is_from_rank(pipe))
            send_unread(pipe);
    }
    report(&image, failure);
    weft_image_discard();
}

static int restore(weft_proxy_message *image) {
    WEFT_TRY(weft_proxy_failure(image));
    WEFT_TRY(weft_image_restore(image, theirs, link_to_proxy));
    rank = image->number;
    return weft_freeze(image);
}

// After a failure it reads on to the image's end, so that the proxy gets to hear of it.
static void take_image(void) {
    static int failure;
    if (frame.header.kind == WEFT_LINK_EXPECT) {
        failure = failure ?: weft_files_expect(&frame);
        return;
    }
    if (frame.header.kind != WEFT_LINK_MESSAGE) {
        failure = failure ?: weft_image_receive(&frame);
        return;
    }
    failure = failure ?: restore(&frame.message);
    report(&frame.message, failure);
    if (failure)
        quit();
}

static void obey(void) {
    if (!weft_link_receive(link_to_proxy, &frame))
        quit();
    uint32_t kind = frame.header.kind;
    if (kind < WEFT_PIPES) {
        feed((int)kind, frame.payload, frame.header.bytes);
    } else if (kind == WEFT_LINK_SECRET) {
        memcpy(weft_self.secret, frame.payload, sizeof weft_self.secret);
    } else if (kind == WEFT_LINK_DUMP) {
        dump(frame.message);
    } else if (kind == WEFT_LINK_SIGNAL && rank > 1) {
        kill(-rank, frame.number);
        was_told_to_end |= frame.number == SIGTERM || frame.number == SIGHUP;
    } else if (kind == WEFT_LINK_CONTINUE) {
        weft_descendants_signal(SIGCONT);
        is_chosen = true;
        tell_agent((weft_agent_request){.kind = WEFT_AGENT_ARRIVED});
        weft_image_discard(); // only now, so as not to lengthen the pause
    } else {
        take_image();
    }
}

// In its own namespace the shim also inherits every orphan.
static void reap(int children) {
    struct signalfd_siginfo signal;
    weft_read_all(children, &signal, sizeof signal);
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (WIFSTOPPED(status))
            weft_freezer_notice(ended);
        if (ended != rank || WIFSTOPPED(status))
            continue;
        has_exited = true;
        exit_status = status;
    }
}

// A wrapper may die of a signal at once, while the program that it started still saves its work.
static bool has_ended(void) {
    return has_exited && !(was_told_to_end && kill(-rank, 0) == 0);
}

static _Noreturn void report_end(void) {
    if (!is_chosen)
        quit();
    pass_on_requests();
    tell_agent((weft_agent_request){WEFT_AGENT_EXITED, exit_status, .flags = exit_flags});
    tell(WEFT_LINK_EXIT, NULL, 0);
    // Closing with bytes unread would reset the connection, and lose those just sent.
    while (weft_link_receive(link_to_proxy, &frame))
        continue;
    quit();
}

static _Noreturn void serve(void) {
    sigset_t ended = {0};
    sigaddset(&ended, SIGCHLD);
    int children = signalfd(-1, &ended, SFD_CLOEXEC);
    for (;;) {
        struct pollfd watched[] = {{link_to_proxy, POLLIN, 0},
                                   {children, POLLIN, 0},
                                   {input_pending ? ours[WEFT_PIPE_INPUT] : -1, POLLOUT, 0},
                                   {ours[WEFT_PIPE_REQUESTS], POLLIN, 0}};
        poll(watched, WEFT_COUNT(watched), has_exited ? WEFT_LOOK_MS : -1);
        if (watched[3].revents)
            pass_on(WEFT_PIPE_REQUESTS, ours[WEFT_PIPE_REQUESTS]);
        if (watched[2].revents)
            ask_for_input();
        if (watched[1].revents)
            reap(children);
        if (has_ended())
            report_end();
        if (watched[0].revents)
            obey();
    }
}

// Only the proxy decides when the rank ends.
static void ignore_signals(sigset_t *before) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, before);
}

static _Noreturn void become_rank(char **command, const sigset_t *blocked) {
    setsid();
    for (int i = 0; i < WEFT_PIPES; i++)
        dup2(theirs[i], weft_pipe_descriptor(i));
    sigprocmask(SIG_SETMASK, blocked, NULL);
    setenv("WEFT_KEEPER", "1", true);
    unsetenv("PMI_FD");
    unsetenv(WEFT_RANK_MARK);
    execvp(command[0], command);
    if (errno == ENOENT)
        execv(command[0], command);
    fprintf(stderr, "weft: cannot run '%s': %m\n", command[0]);
    _exit(127);
}

void weft_shim_start(int link, char **command) {
    sigset_t blocked;
    ignore_signals(&blocked);
    setsid();
    // Launchers leak descriptors, which would keep the rank from moving.
    link_to_proxy = dup2(link, STDERR_FILENO + 1);
    fcntl(link_to_proxy, F_SETFD, FD_CLOEXEC);
    weft_close_from(link_to_proxy + 1);
    weft_files_start();
    weft_image_start();
    make_pipes();
    is_chosen = true;
    rank = fork();
    if (rank < 0)
        weft_panic("the shim cannot start its rank: %m");
    if (!rank)
        become_rank(command, &blocked);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    serve();
}

// The rank keeps its process id, which may be taken on this host.
static int enter_namespace(const weft_clocks *clocks) {
    if (unshare(CLONE_NEWPID | CLONE_NEWNS))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a namespace for process ids: %m");
    weft_clocks_adopt(clocks);
    pid_t first = fork();
    if (first > 0) {
        close(link_to_proxy);
        waitpid(first, NULL, 0);
        _exit(0);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (first < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot mount /proc in a new namespace: %m");
    return WEFT_OK;
}

void weft_shim_adopt(int link, const weft_invitation *invitation) {
    ignore_signals(NULL);
    link_to_proxy = link;
    exit_flags = WEFT_HAD_INITIALIZED;
    weft_files_start();
    weft_image_start();
    weft_proxy_message message = {.kind = WEFT_PROXY_SHIM, .serial = invitation->serial};
    gethostname(message.host, sizeof message.host - 1);
    report(&message, WEFT_OK); // from now on the proxy can hang up, should the check stall
    int failure = weft_image_check_host(link) ?: enter_namespace(&invitation->clocks);
    report(&message, failure);
    if (failure)
        quit();
    make_pipes();
    serve();
}
