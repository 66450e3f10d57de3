// The launcher of a rank that can move: its proxy, which passes each call on.
#include "boot/proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"
#include "base/file.h"
#include "base/portable.h"
#include "base/setting.h"
#include "boot/launcher.h"

void weft_proxy_set_failure(weft_proxy_message *message, int failure) {
    message->failure = failure;
    snprintf(message->text, sizeof message->text, "%s", failure ? weft_error_text() : "");
}

int weft_proxy_failure(const weft_proxy_message *message) {
    return message->failure ? weft_fail(message->failure, "%s", message->text) : WEFT_OK;
}

bool weft_proxy_moves(const weft_proxy_message *message, int rank) {
    for (int i = 0; i < message->count; i++)
        if (message->ranks[i] == rank)
            return true;
    return false;
}

static int check_whole(ssize_t bytes) {
    return bytes == sizeof(weft_proxy_message) ? WEFT_OK
                                               : weft_fail(WEFT_ERR_SYSTEM, "lost the proxy");
}

int weft_proxy_tell(const weft_proxy_message *message) {
    return check_whole(TEMP_FAILURE_RETRY(
        write(weft_pipe_descriptor(WEFT_PIPE_REQUESTS), message, sizeof *message)));
}

int weft_proxy_hear(weft_pipe pipe, weft_proxy_message *message) {
    WEFT_TRY(check_whole(
        TEMP_FAILURE_RETRY(read(weft_pipe_descriptor(pipe), message, sizeof *message))));
    return weft_proxy_failure(message);
}

static int ask(weft_proxy_message *message) {
    WEFT_TRY(weft_proxy_tell(message));
    return weft_proxy_hear(WEFT_PIPE_ANSWERS, message);
}

int weft_proxy_take_key(uint32_t moves, void *key, size_t bytes) {
    weft_proxy_message message = {
        .kind = WEFT_PROXY_KEY, .serial = moves, .bytes = (uint32_t)bytes};
    WEFT_TRY(weft_proxy_tell(&message));
    if (!weft_read_all(weft_pipe_descriptor(WEFT_PIPE_SHIM), key, bytes))
        return weft_fail(WEFT_ERR_SYSTEM, "lost the shim");
    return WEFT_OK;
}

static int ask_shim(weft_proxy_message *message) {
    WEFT_TRY(weft_proxy_tell(message));
    return weft_proxy_hear(WEFT_PIPE_SHIM, message);
}

int weft_proxy_check_children(void) {
    return ask_shim(&(weft_proxy_message){.kind = WEFT_PROXY_CHILDREN, .number = getpid()});
}

static sigset_t blocked_by_program;

int weft_proxy_freeze(pid_t helper, double seconds) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &blocked_by_program);
    weft_proxy_message message = {
        .kind = WEFT_PROXY_FREEZE, .timeout = seconds, .spared = {weft_thread_id(), helper}};
    return ask_shim(&message);
}

void weft_proxy_thaw(void) {
    // The signal that ended the stop for the dump is not the program's.
    sigset_t continued;
    sigemptyset(&continued);
    sigaddset(&continued, SIGCONT);
    sigtimedwait(&continued, NULL, &(struct timespec){0});

    (void)ask_shim(&(weft_proxy_message){.kind = WEFT_PROXY_THAW});
    pthread_sigmask(SIG_SETMASK, &blocked_by_program, NULL);
}

static int start(weft_boot *self) {
    for (weft_pipe pipe = WEFT_PIPE_REQUESTS; pipe < WEFT_PIPES; pipe++) {
        struct stat status;
        int descriptor = weft_pipe_descriptor(pipe);
        if (!weft_setting("WEFT_KEEPER", NULL) || fstat(descriptor, &status) ||
            !S_ISFIFO(status.st_mode))
            return weft_fail(WEFT_ERR_INPUT, "under WEFT_MIGRATE, start the program with Weft's "
                                             "mpiexec, or with `weft exec` under another launcher");
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    weft_proxy_message message = {.kind = WEFT_PROXY_START};
    WEFT_TRY(ask(&message));
    memcpy(self, message.value, sizeof *self);
    self->lifeline = weft_pipe_descriptor(WEFT_PIPE_ANSWERS);
    self->movable = true;
    return WEFT_OK;
}

static int put(const char *key, const void *value, size_t bytes) {
    weft_proxy_message message = {.kind = WEFT_PROXY_PUT, .bytes = (uint32_t)bytes};
    strncat(message.key, key, WEFT_BOOT_KEY);
    memcpy(message.value, value, bytes);
    return ask(&message);
}

static int get(int rank, const char *key, void *value, size_t *bytes) {
    weft_proxy_message message = {.kind = WEFT_PROXY_GET,
                                  .number = rank,
                                  .bytes = (uint32_t)WEFT_MIN(*bytes, (size_t)WEFT_BOOT_VALUE)};
    strncat(message.key, key, WEFT_BOOT_KEY);
    WEFT_TRY(ask(&message));
    memcpy(value, message.value, *bytes = WEFT_MIN(*bytes, message.bytes));
    return WEFT_OK;
}

static int fence(void (*wait)(int descriptor)) {
    weft_proxy_message message = {.kind = WEFT_PROXY_FENCE};
    WEFT_TRY(weft_proxy_tell(&message));
    wait(weft_pipe_descriptor(WEFT_PIPE_FENCES));
    return weft_proxy_hear(WEFT_PIPE_FENCES, &message);
}

static void finish(void) {
    (void)ask(&(weft_proxy_message){.kind = WEFT_PROXY_FINISH});
}

static void abort_job(int status) {
    weft_proxy_tell(&(weft_proxy_message){.kind = WEFT_PROXY_ABORT, .number = status});
}

const weft_launcher weft_launcher_proxy = {
    .start = start, .put = put, .get = get, .fence = fence, .finish = finish, .abort = abort_job};
