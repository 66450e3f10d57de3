#include "cli/keeper/warden.h"

#include <glob.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cli/keeper/image.h"

// The warden keeps the rank's ends open too, to see what the rank has not yet read.
static int ours[WEFT_PIPES], theirs[WEFT_PIPES], link_to_keeper;
static weft_image rank;
static weft_link_frame frame;
static bool input_pending; // the keeper waits to hear that the rank has read it

static bool is_from_rank(int pipe) {
    return pipe >= WEFT_PIPE_OUTPUT && pipe <= WEFT_PIPE_REQUESTS;
}

// CRIU stops all of a rank's processes, whatever their groups. Children go first, since the death
// of a parent would wake them.
static void signal_descendants(pid_t parent, int number) {
    char pattern[64], *word = NULL;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", parent);
    glob_t lists = {0};
    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0, room = 0; i < lists.gl_pathc; i++) {
        FILE *list = fopen(lists.gl_pathv[i], "re");
        for (pid_t child; list && getdelim(&word, &room, ' ', list) > 0 &&
                          (child = (pid_t)strtol(word, NULL, 10)) > 1;) {
            signal_descendants(child, number);
            kill(child, number);
        }
        if (list)
            fclose(list);
    }
    free(word);
    globfree(&lists);
}

static _Noreturn void quit(void) {
    if (rank.process > 1) {
        signal_descendants(getpid(), SIGKILL);
        kill(-rank.process, SIGKILL);
    }
    weft_image_discard();
    _exit(0);
}

static void tell(int kind, const void *payload, size_t bytes) {
    if (!weft_link_send(link_to_keeper, kind, payload, bytes))
        quit();
}

static void report(weft_keeper_note *note, int failure) {
    weft_note_set_failure(note, failure);
    tell(WEFT_LINK_READY, note, sizeof *note);
}

// The pipe for input has one page, so that it is writable exactly when it is empty.
static void make_pipes(void) {
    for (int i = 0; i < WEFT_PIPES; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC))
            quit();
        ours[i] = ends[!is_from_rank(i)];
        theirs[i] = ends[is_from_rank(i)];
    }
    fcntl(ours[WEFT_PIPE_INPUT], F_SETPIPE_SZ, PIPE_BUF);
}

static void note_inodes(void) {
    for (int i = 0; i < WEFT_PIPES; i++) {
        struct stat status;
        rank.inodes[i] = fstat(theirs[i], &status) ? 0 : status.st_ino;
    }
}

static bool is_readable(int descriptor) {
    struct pollfd pipe = {descriptor, POLLIN, 0};
    return poll(&pipe, 1, 0) == 1 && pipe.revents & POLLIN;
}

static void pass_on(int pipe) {
    size_t most = pipe == WEFT_PIPE_REQUESTS ? sizeof frame.note : WEFT_LINK_ROOM;
    ssize_t got = read(ours[pipe], frame.payload, most);
    if (got > 0)
        tell(pipe, frame.payload, (size_t)got);
}

// Output goes first, so that the last words of a rank come before its request to end the job.
static void pass_on_all(void) {
    bool requested = is_readable(ours[WEFT_PIPE_REQUESTS]);
    for (int pipe = WEFT_PIPE_OUTPUT; pipe <= WEFT_PIPE_ERRORS; pipe++)
        if (is_readable(ours[pipe]))
            pass_on(pipe);
    if (requested)
        pass_on(WEFT_PIPE_REQUESTS);
}

static void flush_pipes(void) {
    do
        pass_on_all();
    while (is_readable(ours[WEFT_PIPE_REQUESTS]));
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

// What is unread is put back, in case this copy of the rank is the one to go on.
static void send_unread(int pipe) {
    ssize_t got =
        is_readable(theirs[pipe]) ? read(theirs[pipe], frame.payload + 1, WEFT_LINK_ROOM - 1) : 0;
    frame.payload[0] = (char)pipe;
    if (got > 0) {
        weft_write_all(ours[pipe], frame.payload + 1, (size_t)got);
        tell(WEFT_LINK_UNREAD, frame.payload, (size_t)got + 1);
    } else if (ours[pipe] < 0) {
        tell(WEFT_LINK_UNREAD, frame.payload, 1);
    } else if (pipe == WEFT_PIPE_INPUT && input_pending) {
        input_pending = false;
        tell(WEFT_LINK_TAKEN, NULL, 0);
    }
}

static void dump(void) {
    int failure = weft_image_dump(&rank, link_to_keeper);
    if (failure) {
        report(&(weft_keeper_note){0}, failure);
    } else {
        flush_pipes();
        for (int pipe = 0; pipe < WEFT_PIPES; pipe++)
            if (!is_from_rank(pipe))
                send_unread(pipe);
        tell(WEFT_LINK_IMAGE, &rank, sizeof rank);
    }
    weft_image_discard();
}

static void obey(void) {
    if (!weft_link_receive(link_to_keeper, &frame))
        quit();
    uint32_t kind = frame.header.kind;
    if (kind < WEFT_PIPES)
        feed((int)kind, frame.payload, frame.header.bytes);
    else if (kind == WEFT_LINK_DUMP)
        dump();
    else if (kind == WEFT_LINK_SIGNAL)
        kill(-rank.process, frame.number);
    else
        signal_descendants(getpid(), SIGCONT);
}

// In its own namespace the warden also inherits every orphan.
static void reap(int children) {
    struct signalfd_siginfo signal;
    weft_read_all(children, &signal, sizeof signal);
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended != rank.process)
            continue;
        flush_pipes();
        tell(WEFT_LINK_EXIT, &status, sizeof status);
        // Closing with bytes unread would reset the connection, and lose those just sent.
        while (weft_link_receive(link_to_keeper, &frame))
            continue;
        quit();
    }
}

static _Noreturn void serve(void) {
    sigset_t ended;
    sigemptyset(&ended);
    sigaddset(&ended, SIGCHLD);
    int children = signalfd(-1, &ended, SFD_CLOEXEC);
    for (;;) {
        struct pollfd watched[] = {{link_to_keeper, POLLIN, 0},
                                   {children, POLLIN, 0},
                                   {input_pending ? ours[WEFT_PIPE_INPUT] : -1, POLLOUT, 0},
                                   {ours[WEFT_PIPE_OUTPUT], POLLIN, 0},
                                   {ours[WEFT_PIPE_ERRORS], POLLIN, 0},
                                   {ours[WEFT_PIPE_REQUESTS], POLLIN, 0}};
        poll(watched, WEFT_COUNT(watched), -1);
        pass_on_all();
        if (watched[2].revents) {
            input_pending = false;
            tell(WEFT_LINK_TAKEN, NULL, 0);
        }
        if (watched[1].revents)
            reap(children);
        if (watched[0].revents)
            obey();
    }
}

// Only the keeper decides when the rank ends.
static void ignore_signals(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
}

static _Noreturn void become_rank(char **command, const sigset_t *blocked) {
    setsid();
    for (int i = 0; i < WEFT_PIPES; i++)
        dup2(theirs[i], weft_pipe_descriptor(i));
    sigprocmask(SIG_SETMASK, blocked, NULL);
    setenv("WEFT_KEEPER", "1", true);
    unsetenv("PMI_FD");
    execvp(command[0], command);
    if (errno == ENOENT)
        execv(command[0], command);
    fprintf(stderr, "weft: cannot run '%s': %m\n", command[0]);
    _exit(127);
}

void weft_warden_start(int link, char **command) {
    sigset_t blocked;
    sigprocmask(SIG_SETMASK, NULL, &blocked);
    ignore_signals();
    setsid();
    // Launchers leak descriptors, which would keep the rank from moving.
    link_to_keeper = dup2(link, STDERR_FILENO + 1);
    fcntl(link_to_keeper, F_SETFD, FD_CLOEXEC);
    closefrom(link_to_keeper + 1);
    make_pipes();
    note_inodes();
    if (!(rank.process = fork()))
        become_rank(command, &blocked);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(nothing, stream);
    serve();
}

// The rank keeps its process id, which may be taken on this host.
static int enter_namespace(void) {
    if (unshare(CLONE_NEWPID | CLONE_NEWNS))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a namespace for process ids: %m");
    pid_t first = fork();
    if (first > 0) {
        close(link_to_keeper);
        waitpid(first, NULL, 0);
        _exit(0);
    }
    if (first < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot mount /proc in a new namespace: %m");
    return WEFT_OK;
}

// After a failure it reads on, so that the keeper gets to hear of it.
static int restore(weft_keeper_note *outcome) {
    int failure = WEFT_OK;
    for (;;) {
        if (!weft_link_receive(link_to_keeper, &frame))
            quit();
        if (frame.header.kind == WEFT_LINK_IMAGE)
            break;
        if (frame.header.kind == WEFT_LINK_UNREAD)
            feed(frame.payload[0] % WEFT_PIPES, frame.payload + 1, frame.header.bytes - 1);
        else
            failure = failure ?: weft_image_receive(&frame);
    }
    weft_image image;
    memcpy(&image, frame.payload, sizeof image);
    uint64_t start = weft_now();
    WEFT_TRY(failure ?: weft_image_restore(&image, theirs));
    rank.process = image.process;
    outcome->restore_seconds = (double)(weft_now() - start) / 1e9;
    outcome->dump_seconds = image.dump_seconds;
    outcome->image_bytes = image.bytes;
    return WEFT_OK;
}

void weft_warden_adopt(int link, uint64_t serial) {
    ignore_signals();
    link_to_keeper = link;
    weft_keeper_note note = {.kind = WEFT_STEP_PREPARE, .serial = serial};
    gethostname(note.host, sizeof note.host - 1);
    int failure = weft_image_check_host() ?: enter_namespace();
    report(&note, failure);
    if (failure)
        quit();
    make_pipes();
    note_inodes();
    failure = restore(&note);
    report(&note, failure);
    if (failure)
        quit();
    // The image's files can wait until the rank is running again.
    obey();
    weft_image_discard();
    serve();
}
