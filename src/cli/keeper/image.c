#include "cli/keeper/image.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/setting.h"
#include "base/words.h"
#include "cli/install.h"

static char folder[PATH_MAX];
static int file = -1; // being received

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

// Frees the words. `pipes`, if not NULL, stay open in CRIU.
static int run(weft_words *words, const int *pipes) {
    int log = memfd_create("log", MFD_CLOEXEC), status = 1;
    pid_t child = fork();
    if (!child) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        dup2(log, STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
        for (int i = 0; pipes && i < WEFT_PIPES; i++)
            fcntl(pipes[i], F_SETFD, 0);
        unsetenv("LD_AUDIT");
        execvp(words->items[0], words->items);
        dprintf(log, "%m; install CRIU 4 (`make criu` does), or name it in WEFT_CRIU\n");
        _exit(127);
    }
    int failure = child > 0 && waitpid(child, &status, 0) == child && !status
                      ? close(log)
                      : fail_with_log(log, words->items[1]);
    weft_words_free(words);
    return failure;
}

#define ADD(words, ...) weft_words_add(&(words), weft_format(__VA_ARGS__))

static weft_words command(const char *verb) {
    weft_words words = {0};
    ADD(words, "%s", criu());
    ADD(words, "%s", verb);
    if (*folder) {
        ADD(words, "--images-dir=%s", folder);
        ADD(words, "--leave-stopped");
        ADD(words, "--file-locks");
        ADD(words, "--manage-cgroups=ignore");
        ADD(words, "--no-default-config");
    }
    return words;
}

int weft_image_check_host(void) {
    if (geteuid())
        return weft_fail(WEFT_ERR_SYSTEM, "only a job that runs as root can move");
    weft_words words = command("--version");
    return run(&words, NULL);
}

static int make_folder(void) {
    const char *parent = weft_setting("TMPDIR", "/tmp");
    snprintf(folder, sizeof folder, "%s/weft-image-XXXXXX", parent);
    if (mkdtemp(folder))
        return WEFT_OK;
    *folder = '\0';
    return weft_fail(WEFT_ERR_SYSTEM, "cannot make a folder in %s (TMPDIR): %m", parent);
}

static void close_file(void) {
    if (file >= 0)
        close(file);
    file = -1;
}

void weft_image_discard(void) {
    close_file();
    DIR *files = *folder ? opendir(folder) : NULL;
    if (!files)
        return;
    for (struct dirent *each; (each = readdir(files));)
        unlinkat(dirfd(files), each->d_name, 0);
    closedir(files);
    rmdir(folder);
    *folder = '\0';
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

static int send_files(weft_image *image, int link) {
    DIR *files = opendir(folder);
    bool sent = files;
    image->bytes = 0;
    for (struct dirent *each; sent && (each = readdir(files)); close_file()) {
        struct stat status;
        file = openat(dirfd(files), each->d_name, O_RDONLY | O_CLOEXEC);
        sent = !fstat(file, &status) &&
               (!S_ISREG(status.st_mode) || send_file(link, each->d_name, status.st_size));
        image->bytes += sent ? (double)status.st_size : 0;
    }
    int failure = sent ? WEFT_OK : weft_fail(WEFT_ERR_SYSTEM, "cannot send the image: %m");
    if (files)
        closedir(files);
    return failure;
}

static int dump(pid_t process) {
    WEFT_TRY(make_folder());
    weft_words words = command("dump");
    ADD(words, "--tree=%d", process);
    ADD(words, "--ghost-limit=1G");
    return run(&words, NULL);
}

int weft_image_try(void) {
    WEFT_TRY(weft_image_check_host());
    int ready[2];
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
    int failure = dump(child);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    weft_image_discard();
    return failure;
}

int weft_image_dump(weft_image *image, int link) {
    uint64_t start = weft_now();
    WEFT_TRY(dump(image->process));
    image->dump_seconds = (double)(weft_now() - start) / 1e9;
    return send_files(image, link);
}

int weft_image_receive(const weft_link_frame *frame) {
    if (!*folder)
        WEFT_TRY(make_folder());
    if (frame->header.kind == WEFT_LINK_FILE) {
        close_file();
        char *path = weft_format("%s/%s", folder, basename(frame->payload));
        file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        free(path);
    }
    if (file < 0 || (frame->header.kind == WEFT_LINK_PIECE &&
                     !weft_write_all(file, frame->payload, frame->header.bytes)))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot store the image in %s (TMPDIR): %m", folder);
    return WEFT_OK;
}

int weft_image_restore(const weft_image *image, const int pipes[WEFT_PIPES]) {
    close_file();
    weft_words words = command("restore");
    ADD(words, "--restore-detached");
    for (int i = 0; i < WEFT_PIPES; i++)
        ADD(words, "--inherit-fd=fd[%d]:pipe:[%" PRIu64 "]", pipes[i], image->inodes[i]);
    return run(&words, pipes);
}
