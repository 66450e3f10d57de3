#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/setting.h"
#include "base/words.h"
#include "boot/proxy.h"
#include "control/command/server.h"
#include "engine/core/identity.h"
#include "launch/install.h"
#include "launch/proxy/clocks.h"
#include "launch/proxy/link.h"
#include "launch/proxy/proxy.h"

// Whoever clears the serial number of the invitation sets the next two, and then signals `arrived`.
static _Atomic uint64_t awaited;
static int arrival = -1; // the link to the new shim
static weft_proxy_message shim_hello;
static int arrived; // an eventfd

static bool shipped;

void weft_shipping_welcome(int link, const weft_proxy_message *hello) {
    if (!hello->serial || !atomic_compare_exchange_strong(&awaited, &(uint64_t){hello->serial}, 0))
        return;
    arrival = fcntl(link, F_DUPFD_CLOEXEC, 0);
    shim_hello = *hello;
    eventfd_write(arrived, 1);
}

// A task's variables would make srun repeat the shape of its step.
static pid_t start_shell(const char *host, int socket) {
    WEFT_SCOPED char *shell = weft_remote_shell();
    weft_words command = weft_command_on(host, "ward"), environment = {0};
    weft_words_add(&environment, weft_format("WEFT_RSH=%s", shell));
    weft_words_inherit(&environment, "@(SLURM_!(CONF*)|PMI*|WEFT_RSH=*)");
    pid_t child = weft_fork_afresh(socket, socket);
    if (!child) {
        execve(command.items[0], command.items, environment.items);
        dprintf(STDERR_FILENO, "cannot run %s: %m", command.items[0]);
        _exit(127);
    }
    weft_words_free(&environment);
    weft_words_free(&command);
    return child;
}

// Until the shim dials, or the remote shell ends. Then its last line is the likely reason.
static int await_shim(int output, pid_t shell, const weft_proxy_message *message) {
    char said[1024] = "", *last = said;
    for (uint64_t end = weft_deadline(message->timeout);
         weft_now() < end && !weft_steps_check(message);) {
        struct pollfd either[] = {{arrived, POLLIN, 0}, {output, POLLIN, 0}};
        poll(either, 2, WEFT_LOOK_MS);
        if (either[0].revents)
            return WEFT_OK;
        ssize_t got = either[1].revents ? read(output, said, sizeof said - 1) : 0;
        // A shim that can take no rank says why, and ends.
        if (either[1].revents && got <= 0 && poll(either, 1, 200) < 1)
            return weft_fail(WEFT_ERR_SYSTEM, "cannot reach it by WEFT_RSH: %s", last);
        while (got > 0 && strchr("\r\n", said[got - 1]))
            got--;
        if (got > 0) {
            said[got] = '\0';
            last = strrchr(said, '\n') ? strrchr(said, '\n') + 1 : said;
        }
    }
    kill(-shell, SIGTERM); // its output is still open, so its group still exists
    return weft_fail(WEFT_ERR_SYSTEM, "it did not answer in time");
}

// Takes the new shim's next message, or fails with the words `late`.
static int await_arrival(weft_proxy_message *message, uint64_t deadline, const char *late) {
    while (poll(&(struct pollfd){arrival, POLLIN, 0}, 1, WEFT_LOOK_MS) < 1) {
        WEFT_TRY(weft_steps_check(message));
        if (weft_now() >= deadline)
            return weft_fail(WEFT_ERR_SYSTEM, "%s (--timeout)", late);
    }
    weft_link_patience(arrival, message->timeout);
    WEFT_TRY(weft_link_hear(arrival, message));
    weft_link_patience(arrival, 0);
    return weft_proxy_failure(message);
}

static int invite(const weft_proxy_message *message) {
    weft_invitation invitation = {WEFT_VERSION, weft_self, weft_proxy_address,
                                  .serial = message->serial, .clocks = weft_clocks_read()};
    uint64_t deadline = weft_deadline(message->timeout);
    snprintf(invitation.criu, sizeof invitation.criu, "%s", weft_setting("WEFT_CRIU", ""));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a socket: %m");
    weft_write_all(ends[0], &invitation, sizeof invitation);
    shutdown(ends[0], SHUT_WR);
    arrived = eventfd(0, EFD_CLOEXEC);
    awaited = message->serial;
    pid_t shell = start_shell(message->host, ends[1]);
    close(ends[1]);
    int failure = shell < 0 ? weft_fail(WEFT_ERR_SYSTEM, "cannot start a process: %m")
                            : await_shim(ends[0], shell, message);
    if (!atomic_exchange(&awaited, 0))
        eventfd_read(arrived, &(eventfd_t){0});
    close(arrived);
    close(ends[0]);
    weft_proxy_message ready = *message;
    return failure ?: await_arrival(&ready, deadline, "it did not answer in time");
}

static int blame(const char *host, int failure) {
    return failure ? weft_fail(WEFT_ERR_SYSTEM, "rank %d, on host %s: %s", weft_self.boot.rank,
                               host, weft_error_text())
                   : WEFT_OK;
}

// The old shim is always heard out, since the rank cannot go on without it. It keeps the time-out
// too, and once the link to the new one is cut, nothing holds it up.
static int ship(weft_proxy_message *message) {
    shipped = true;
    weft_proxy_ship(arrival, message);
    int late = weft_steps_await(message, weft_deadline(message->timeout));
    WEFT_SCOPED char *reason = weft_copy_text(weft_error_text());
    if (late)
        shutdown(arrival, SHUT_RDWR);
    WEFT_TRY(blame(weft_self.host, weft_steps_await(message, 0)));
    if (late)
        return blame(message->host, weft_fail(late, "%s", reason));
    uint64_t deadline = weft_deadline(message->timeout);
    return blame(message->host, await_arrival(message, deadline, "it was not restored in time"));
}

int weft_shipping_step(weft_proxy_message *message) {
    if (message->kind == WEFT_STEP_PREPARE)
        return blame(message->host, invite(message));
    if (message->kind == WEFT_STEP_SHIP)
        return ship(message);
    if (message->kind == WEFT_STEP_COMMIT) {
        weft_proxy_choose_copy(arrival);
        memcpy(weft_self.host, shim_hello.host, sizeof weft_self.host);
    } else if (message->kind == WEFT_STEP_RECALL || message->kind == WEFT_STEP_ABANDON) {
        if (arrival >= 0)
            close(arrival);
        if (shipped)
            weft_proxy_choose_copy(-1);
    } else {
        return WEFT_OK;
    }
    arrival = -1;
    shipped = false;
    return WEFT_OK;
}
