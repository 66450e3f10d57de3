#include "cli/keeper/image.h"

#include <dirent.h>
#include <sys/sendfile.h>

#include "base/setting.h"
#include "cli/install.h"
#include "cli/keeper/keeper.h"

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

static _Noreturn void become_criu(const char *verb, const weft_keeper_note *image,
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

// A dump has an image, and a restore has pipes too.
static int run(const char *verb, weft_keeper_note *image, const int *pipes) {
    uint64_t start = weft_now();
    int log = memfd_create("log", MFD_CLOEXEC), status = 1;
    pid_t child = weft_fork_afresh(-1, log);
    if (!child)
        become_criu(verb, image, pipes);
    if (child < 0 || waitpid(child, &status, 0) != child || status)
        return fail_with_log(log, verb);
    close(log);
    if (image)
        *(pipes ? &image->restore_seconds : &image->dump_seconds) =
            (double)(weft_now() - start) / 1e9;
    return WEFT_OK;
}

int weft_image_check_host(void) {
    if (geteuid())
        return weft_fail(WEFT_ERR_SYSTEM, "only a job that runs as root can move");
    return run("--version", NULL, NULL);
}

static int make_folder(void) {
    const char *parent = weft_setting("TMPDIR", "/tmp");
    snprintf(folder, sizeof folder, "%s/weft-image-XXXXXX", parent);
    files = mkdtemp(folder) ? opendir(folder) : NULL;
    if (!files)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a folder in %s (TMPDIR): %m", parent);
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

static bool send_file(int link, const char *name, off_t bytes) {
    bool sent = weft_link_send(link, WEFT_LINK_FILE, name, strlen(name));
    for (off_t at = 0; sent && at < bytes;) {
        off_t end = WEFT_MIN(at + WEFT_LINK_ROOM, bytes);
        weft_link_header header = {WEFT_LINK_PIECE, (uint32_t)(end - at)};
        sent = send(link, &header, sizeof header, MSG_MORE) == sizeof header;
        while (sent && at < end)
            sent = sendfile(link, file, &at, (size_t)(end - at)) > 0;
    }
    return sent;
}

int weft_image_dump(weft_keeper_note *image, int link) {
    WEFT_TRY(make_folder());
    WEFT_TRY(run("dump", image, NULL));
    rewinddir(files);
    for (struct dirent *each; (each = readdir(files)); close_file()) {
        struct stat status;
        file = openat(dirfd(files), each->d_name, O_RDONLY | O_CLOEXEC);
        if (fstat(file, &status) ||
            (S_ISREG(status.st_mode) && !send_file(link, each->d_name, status.st_size)))
            return weft_fail(WEFT_ERR_SYSTEM, "cannot send the image: %m");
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

int weft_image_restore(weft_keeper_note *image, const int pipes[WEFT_PIPES]) {
    close_file();
    return run("restore", image, pipes);
}

int weft_image_try(void) {
    WEFT_TRY(weft_image_check_host());
    int ready[2]; // closed by the exec
    pid_t child = pipe2(ready, O_CLOEXEC) ? -1 : fork();
    if (child < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start a process: %m");
    if (!child) {
        setsid();
        close_range(0, ~0U, CLOSE_RANGE_CLOEXEC);
        execlp("sleep", "sleep", "60", NULL);
        _exit(1);
    }
    close(ready[1]);
    weft_read_all(ready[0], &(char){0}, 1);
    close(ready[0]);
    int failure = make_folder() ?: run("dump", &(weft_keeper_note){.number = child}, NULL);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    weft_image_discard();
    return failure;
}
