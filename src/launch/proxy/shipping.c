#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "boot/agent.h"
#include "boot/proxy.h"
#include "engine/core/identity.h"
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

// Until the shim dials, or mpiexec says why it will not.
static int await_shim(int call, const weft_proxy_message *message) {
    enum { LAST_CHANCE_MS = 200 };
    for (uint64_t end = weft_deadline(message->timeout);
         weft_now() < end && !weft_steps_check(message);) {
        struct pollfd either[] = {{arrived, POLLIN, 0}, {call, POLLIN, 0}};
        poll(either, 2, WEFT_LOOK_MS);
        // A shim that can take no rank says why, and ends.
        if (either[0].revents || (either[1].revents && poll(either, 1, LAST_CHANCE_MS) == 1))
            return WEFT_OK;
        if (either[1].revents)
            return weft_agent_await(call);
    }
    return weft_fail(WEFT_ERR_SYSTEM, "it did not answer in time");
}

static int send_for_shim(const weft_proxy_message *message) {
    weft_invitation invitation = {weft_self, weft_proxy_address, message->serial,
                                  .clocks = weft_clocks_read()};
    snprintf(invitation.criu, sizeof invitation.criu, "%s", weft_setting("WEFT_CRIU", ""));
    weft_agent_request request = {.kind = WEFT_AGENT_ADOPT};
    memcpy(request.host, message->host, sizeof request.host);
    int call;
    WEFT_TRY(weft_agent_call(request, &invitation, sizeof invitation, &call));
    int failure = await_shim(call, message);
    close(call);
    return failure;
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
    uint64_t deadline = weft_deadline(message->timeout);
    arrived = eventfd(0, EFD_CLOEXEC);
    awaited = message->serial;
    int failure = send_for_shim(message);
    if (!atomic_exchange(&awaited, 0))
        eventfd_read(arrived, &(eventfd_t){0});
    close(arrived);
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
