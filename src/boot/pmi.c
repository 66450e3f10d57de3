// A PMI-1 client, for Weft's mpiexec, Hydra, Slurm's pmi2 plug-in and Flux. The launcher leaves a
// connected socket open in each rank, and answers one request at a time on it.
#include <argz.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "boot/agent.h"
#include "boot/boot.h"
#include "boot/launcher.h"
#include "boot/wire.h"

static weft_pmi_stream stream;
static weft_pmi_line answer; // the latest
static char space[WEFT_PMI_NAME];
static int own_rank;

// A request made during a fence may be the one to read the fence's answer. It then signals
// `fence_passed`, on which the fence's waiter also sleeps.
static bool in_fence;
static int fence_passed = -1;

static bool ends_fence(weft_pmi_line line) {
    if (!in_fence || strcmp(weft_pmi_text(line, "cmd", ""), "barrier_out"))
        return false;
    in_fence = false;
    if (fence_passed >= 0)
        eventfd_write(fence_passed, 1);
    return true;
}

static int reject_answer(void) {
    argz_stringify(answer.fields, answer.bytes, ' ');
    return weft_fail(WEFT_ERR_SYSTEM, "the launcher answered '%.200s'", answer.fields);
}

static int await(const char *command) {
    do {
        for (bool arrived; !weft_pmi_take(&stream, &answer);) {
            poll(&(struct pollfd){.fd = stream.descriptor, .events = POLLIN}, 1, -1);
            if (weft_pmi_receive(&stream, &arrived))
                return weft_fail(WEFT_ERR_SYSTEM, "lost the launcher: %s", weft_error_text());
        }
    } while (ends_fence(answer));

    // Nothing else is due, but the fence's answer may have come in the same read.
    for (weft_pmi_line line; weft_pmi_take(&stream, &line);)
        ends_fence(line);
    if (weft_pmi_integer(answer, "rc", 0) || strcmp(weft_pmi_text(answer, "cmd", ""), command))
        return reject_answer();
    return WEFT_OK;
}

// Slurm takes each read for one request, and drops a second that arrives with it.
static void let_launcher_read(void) {
    int unread;
    while (in_fence && !ioctl(stream.descriptor, SIOCOUTQ, &unread) && unread > 0)
        poll(NULL, 0, 1);
}

// Sends a request, and waits for the answer whose command is `expected`.
static WEFT_PRINTF(2) int ask(const char *expected, const char *format, ...) {
    char request[WEFT_PMI_LINE];
    WEFT_PRINT_ARGUMENTS(request, sizeof request, format);
    let_launcher_read();
    WEFT_TRY(weft_pmi_send(stream.descriptor, "%s", request));
    return await(expected);
}

static int read_variable(const char *name, long least, long most, int *value) {
    long number;
    if (weft_parse_integer(name, weft_setting(name, ""), least, most, &number))
        return weft_fail(WEFT_ERR_SYSTEM, "the launcher's %s", weft_error_text());
    *value = (int)number;
    return WEFT_OK;
}

static int start(weft_boot *self) {
    struct stat status;
    stream.start = stream.end = 0;
    in_fence = false;
    WEFT_TRY(read_variable("PMI_FD", 0, INT_MAX, &stream.descriptor));
    if (fstat(stream.descriptor, &status) || !S_ISSOCK(status.st_mode))
        return weft_fail(WEFT_ERR_SYSTEM,
                         "cannot talk to the launcher: PMI_FD=%d is not an open socket. A wrapper "
                         "must pass it on; or set WEFT_BOOT=singleton to run as a world of one",
                         stream.descriptor);
    fcntl(stream.descriptor, F_SETFD, FD_CLOEXEC);

    WEFT_TRY(read_variable("PMI_SIZE", 1, INT_MAX, &self->size));
    WEFT_TRY(read_variable("PMI_RANK", 0, self->size - 1, &self->rank));
    own_rank = self->rank;
    self->lifeline = stream.descriptor;

    WEFT_TRY(ask("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1"));
    WEFT_TRY(ask("my_kvsname", "cmd=get_my_kvsname"));
    int length = snprintf(space, sizeof space, "%s", weft_pmi_text(answer, "kvsname", ""));
    if (!length || length >= WEFT_PMI_NAME)
        return reject_answer();
    WEFT_TRY(ask("universe_size", "cmd=get_universe_size"));
    if (weft_pmi_integer(answer, "size", 0) > 0)
        self->universe = weft_pmi_integer(answer, "size", 0);
    WEFT_TRY(ask("appnum", "cmd=get_appnum"));
    self->program = weft_pmi_integer(answer, "appnum", -1);
    return WEFT_OK;
}

// Bytes travel in hexadecimal, after an `x` that keeps an empty value from vanishing.
static int put(const char *key, const void *value, size_t bytes) {
    char text[WEFT_PMI_VALUE] = "";
    for (size_t i = 0; i < bytes; i++)
        sprintf(text + 2 * i, "%02x", ((const uint8_t *)value)[i]);
    return ask("put_result", "cmd=put kvsname=%s key=weft-%s-%d value=x%s", space, key, own_rank,
               text);
}

static int get(int rank, const char *key, void *value, size_t *bytes) {
    WEFT_TRY(ask("get_result", "cmd=get kvsname=%s key=weft-%s-%d", space, key, rank));
    const char *text = weft_pmi_text(answer, "value", "");
    if (*text != 'x')
        return reject_answer();
    const char *hex = text + 1;
    size_t digits = strspn(hex, "0123456789abcdef");
    bool well_formed = hex[digits] == '\0' && digits % 2 == 0;
    if (!well_formed || digits / 2 > *bytes)
        return reject_answer();
    *bytes = digits / 2;
    for (size_t i = 0; i < *bytes; i++) {
        char pair[] = {hex[2 * i], hex[2 * i + 1], '\0'};
        ((uint8_t *)value)[i] = strtol(pair, NULL, 16);
    }
    return WEFT_OK;
}

static int fence(void (*wait)(int descriptor)) {
    WEFT_TRY(weft_pmi_send(stream.descriptor, "cmd=barrier_in"));
    in_fence = true;
    struct epoll_event readable = {.events = EPOLLIN};
    int either = epoll_create1(EPOLL_CLOEXEC);
    fence_passed = eventfd(0, EFD_CLOEXEC);
    int failure = WEFT_OK;
    if (epoll_ctl(either, EPOLL_CTL_ADD, stream.descriptor, &readable) ||
        epoll_ctl(either, EPOLL_CTL_ADD, fence_passed, &readable))
        failure = weft_fail(WEFT_ERR_SYSTEM, "cannot wait for the launcher: %m");
    // What ended a wait may have been the answer to another thread's request.
    while (!failure && poll(&(struct pollfd){.fd = either, .events = POLLIN}, 1, 0) < 1)
        wait(either);
    close(either);
    close(fence_passed);
    fence_passed = -1;
    if (failure || !in_fence)
        return failure;
    in_fence = false;
    return await("barrier_out");
}

static void finish(void) {
    (void)ask("finalize_ack", "cmd=finalize");
}

// Hydra drops output that it has not read by the time it hears of the abort.
static void abort_job(int status) {
    int unread;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        for (int tries = 0; tries < 100 && !ioctl(descriptor, FIONREAD, &unread) && unread; tries++)
            poll(NULL, 0, 1);
    }
    bool has_started = *space;
    int socket = has_started ? stream.descriptor : weft_inherited_pmi_socket();
    weft_pmi_send(socket, "cmd=abort exitcode=%d", status);
}

const weft_launcher weft_launcher_pmi = {
    .start = start, .put = put, .get = get, .fence = fence, .finish = finish, .abort = abort_job};
