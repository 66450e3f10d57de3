#include "launch/proxy/image.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/portable.h"
#include "base/setting.h"
#include "base/words.h"
#include "boot/proxy.h"
#include "launch/install.h"
#include "launch/proxy/proxy.h"

static pid_t owner; // the shim, as its agent knows it
static char folder[PATH_MAX];
static DIR *files;    // of that folder, while there is one
static int file = -1; // being sent or received

static const char *criu(void) {
    static char own[PATH_MAX + sizeof "/libexec/weft/criu"];
    snprintf(own, sizeof own, "%s/libexec/weft/criu", weft_prefix());
    return weft_setting("WEFT_CRIU", access(own, X_OK) ? "criu" : own);
}

// CRIU's first error is the cause, and the others follow from it. It goes on after one about
// limits.
static int fail_with_log(int log, const char *verb) {
    char line[256], reason[sizeof line] = "it gave no reason";
    FILE *stream = fdopen(log, "r");
    rewind(stream);
    while ((!strstr(reason, "Error") || strstr(reason, "rlimit:")) &&
           fgets(line, sizeof line, stream))
        snprintf(reason, sizeof reason, "%.*s", (int)strcspn(line, "\n"), line);
    fclose(stream);
    return weft_fail(WEFT_ERR_SYSTEM, "`%s %s` failed: %s", criu(), verb, reason);
}

#define ADD(...) weft_words_add(&words, weft_format(__VA_ARGS__))

static _Noreturn void become_criu(const char *verb, const weft_proxy_message *image,
                                  const int *pipes) {
    weft_words words = {0};
    ADD("%s", criu());
    ADD("%s", verb);
    if (image) {
        ADD("--images-dir=%s", folder);
        ADD("--leave-stopped");
        ADD("--file-locks");
        ADD("--manage-cgroups=ignore");
        ADD("--no-default-config");
        ADD(pipes ? "--restore-detached" : "--ghost-limit=1G");
    }
    if (image && !pipes)
        ADD("--tree=%d", image->number);
    for (int i = 0; image && pipes && i < WEFT_PIPES; i++) {
        fcntl(pipes[i], F_SETFD, 0);
        ADD("--inherit-fd=fd[%d]:pipe:[%" PRIu64 "]", pipes[i], image->inodes[i]);
    }
    unsetenv("LD_AUDIT");
    execvp(words.items[0], words.items);
    dprintf(STDERR_FILENO, "%m; install CRIU 4 (`make criu` does), or name it in WEFT_CRIU\n");
    _exit(127);
}

// Kills the child and fails, if the deadline passes or the other end of `link` hangs up.
static int await_criu(pid_t child, int link, uint64_t deadline, int *status) {
    while (!waitpid(child, status, WNOHANG)) {
        bool abandoned = poll(&(struct pollfd){link, POLLRDHUP, 0}, 1, 1) > 0;
        if (abandoned || !weft_milliseconds_until(deadline)) {
            kill(child, SIGKILL); // which may not have made its group yet
            kill(-child, SIGKILL);
            waitpid(child, NULL, 0);
            return weft_fail(WEFT_ERR_SYSTEM, "CRIU did not finish in time (--timeout)");
        }
    }
    return WEFT_OK;
}

// As fork, for a child that is to run another program: in a session of its own, with default
// signals, and with no descriptors but its input and `output`.
static pid_t fork_afresh(int output) {
    pid_t child = fork();
    if (child)
        return child;
    setsid();
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    weft_close_on_exec_from(STDERR_FILENO + 1);
    return 0;
}

// A dump has an image, and a restore has pipes too. `link` may be -1, and `deadline` 0.
static int run(const char *verb, weft_proxy_message *image, const int *pipes, int link,
               uint64_t deadline) {
    uint64_t start = weft_now();
    int log = memfd_create("log", MFD_CLOEXEC), status = 1;
    pid_t child = fork_afresh(log);
    if (!child)
        become_criu(verb, image, pipes);
    int failure = child < 0 ? WEFT_OK : await_criu(child, link, deadline, &status);
    if (!failure && status)
        return fail_with_log(log, verb);
    close(log);
    WEFT_TRY(failure);
    if (image)
        *(pipes ? &image->restore_seconds : &image->dump_seconds) =
            (double)(weft_now() - start) / 1e9;
    return WEFT_OK;
}

int weft_image_check_host(int link) {
    if (geteuid())
        return weft_fail(WEFT_ERR_SYSTEM, "only a job that runs as root can move");
    return run("--version", NULL, NULL, link, 0);
}

void weft_image_start(void) {
    owner = getpid();
}

// The agent knows a shim's folders by their names, and removes them if it is killed.
static int make_folder(void) {
    WEFT_SCOPED char *usual = weft_format("%s/weft-image-", weft_setting("TMPDIR", "/tmp"));
    snprintf(folder, sizeof folder, "%s%d-XXXXXX", weft_setting(WEFT_IMAGE_PREFIX, usual), owner);
    files = mkdtemp(folder) ? opendir(folder) : NULL;
    if (!files)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make the folder %s (TMPDIR): %m", folder);
    return WEFT_OK;
}

static void close_file(void) {
    if (file >= 0)
        close(file);
    file = -1;
}

void weft_image_discard(void) {
    close_file();
    if (!files)
        return;
    rewinddir(files);
    for (struct dirent *each; (each = readdir(files));)
        unlinkat(dirfd(files), each->d_name, 0);
    closedir(files);
    files = NULL;
    rmdir(folder);
}

static bool send_file(int link, const char *name, off_t bytes, uint64_t deadline) {
    bool sent = weft_link_send(link, WEFT_LINK_FILE, name, strlen(name));
    for (off_t at = 0; sent && at < bytes && weft_now() < deadline;) {
        off_t end = WEFT_MIN(at + WEFT_LINK_ROOM, bytes);
        weft_link_header header = {WEFT_LINK_PIECE, (uint32_t)(end - at)};
        sent = send(link, &header, sizeof header, MSG_MORE) == sizeof header;
        while (sent && at < end)
            sent = sendfile(link, file, &at, (size_t)(end - at)) > 0;
    }
    return sent && weft_now() < deadline;
}

int weft_image_dump(weft_proxy_message *image, int link) {
    WEFT_TRY(make_folder());
    uint64_t deadline = weft_deadline(WEFT_MAX(image->timeout, WEFT_LEAST_DUMP_SECONDS));
    return run("dump", image, NULL, link, deadline);
}

int weft_image_send(weft_proxy_message *image, int link, uint64_t deadline) {
    rewinddir(files);
    for (struct dirent *each; (each = readdir(files)); close_file()) {
        struct stat status;
        file = openat(dirfd(files), each->d_name, O_RDONLY | O_CLOEXEC);
        if (fstat(file, &status))
            return weft_fail(WEFT_ERR_SYSTEM, "cannot read the image: %m");
        if (S_ISREG(status.st_mode) && !send_file(link, each->d_name, status.st_size, deadline))
            return weft_fail(WEFT_ERR_SYSTEM,
                             "its image did not get to host %s within %g s (--timeout)",
                             image->host, image->timeout);
        image->image_bytes += (double)status.st_size;
    }
    return WEFT_OK;
}

int weft_image_receive(const weft_link_frame *frame) {
    if (!files)
        WEFT_TRY(make_folder());
    if (frame->header.kind == WEFT_LINK_FILE) {
        close_file();
        file = openat(dirfd(files), basename(frame->payload),
                      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    if (file < 0 || (frame->header.kind == WEFT_LINK_PIECE &&
                     !weft_write_all(file, frame->payload, frame->header.bytes)))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot store the image in %s (TMPDIR): %m", folder);
    return WEFT_OK;
}

int weft_image_restore(weft_proxy_message *image, const int pipes[WEFT_PIPES], int link) {
    close_file();
    return run("restore", image, pipes, link, 0);
}

int weft_image_try(void) {
    WEFT_TRY(weft_image_check_host(-1));
    int ready[2]; // closed by the exec
    pid_t child = pipe2(ready, O_CLOEXEC) ? -1 : fork();
    if (child < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start a process: %m");
    if (!child) {
        setsid();
        weft_close_on_exec_from(0);
        execlp("sleep", "sleep", "60", NULL);
        _exit(1);
    }
    close(ready[1]);
    weft_read_all(ready[0], &(char){0}, 1);
    close(ready[0]);
    int failure = make_folder() ?: run("dump", &(weft_proxy_message){.number = child}, NULL, -1, 0);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    weft_image_discard();
    return failure;
}
