#include "launch/agent/tree/contact.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/error.h"
#include "engine/core/identity.h"
#include "launch/agent/loop.h"
#include "modules/transport/net/handshake.h"

enum { MOST_STRANGERS = 256, DIAL_SECONDS = 20, MOST_DIALS = 6, REDIAL_MILLISECONDS = 100 };

weft_agent_invitation weft_own_invitation = {.version = WEFT_VERSION};

static weft_watch listener = {.descriptor = -1};
static weft_handshakes callers;
static void (*admit_caller)(int socket);

typedef struct {
    weft_handshakes attempts; // one for each address
    int socket;               // that has been proved, or -1
    int error;                // of the latest that has failed
    bool dropped;             // a listener has hung up, as one does that has too many strangers
} call;

static const uint8_t *find_key(const weft_handshakes *group, const weft_handshake_message *message,
                               uint8_t room[WEFT_SIPHASH_BYTES]) {
    (void)group, (void)message;
    return memcpy(room, weft_own_invitation.secret, WEFT_SIPHASH_BYTES);
}

static void on_caller_proved(weft_handshake *handshake) {
    admit_caller(weft_handshake_take(handshake));
}

static void on_caller(weft_watch *watch) {
    int caller = accept4(watch->descriptor, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    bool is_out_of_descriptors = caller < 0 && errno == EMFILE;
    weft_handshakes_evict(&callers, is_out_of_descriptors ? 1 : MOST_STRANGERS);
    if (caller >= 0)
        weft_handshakes_answer(&callers, caller);
}

// WEFT_INTERFACE is meant for the ranks' hosts, and a login node may have no such interface.
static int bind_listener(void) {
    weft_addresses *own = &weft_own_invitation.parent;
    gethostname(weft_self.host, sizeof weft_self.host - 1);
    int failure = weft_address_bind_wide(&listener.descriptor, own);
    if (failure != WEFT_ERR_INPUT)
        return failure;
    WEFT_SCOPED char *chosen = weft_copy_text(getenv("WEFT_INTERFACE") ?: "");
    unsetenv("WEFT_INTERFACE");
    failure = weft_address_bind_wide(&listener.descriptor, own);
    setenv("WEFT_INTERFACE", chosen, true);
    return failure;
}

int weft_contact_listen(void (*admit)(int socket)) {
    if (listener.descriptor >= 0)
        return WEFT_OK;
    WEFT_TRY(bind_listener());
    admit_caller = admit;
    weft_handshakes_open(&callers, weft_loop_set, find_key, on_caller_proved);
    listener.events = EPOLLIN;
    listener.ready = on_caller;
    weft_loop_watch(&listener);
    return WEFT_OK;
}

void weft_contact_stop_listening(void) {
    if (listener.descriptor >= 0)
        weft_handshakes_clear(&callers);
    weft_loop_close(&listener);
}

static void on_parent_proved(weft_handshake *handshake) {
    call *made = WEFT_CONTAINER(handshake->group, call, attempts);
    made->socket = weft_handshake_take(handshake);
}

static void on_attempt_failed(weft_handshakes *group, int choice, int error) {
    (void)choice;
    call *made = WEFT_CONTAINER(group, call, attempts);
    made->error = error;
    made->dropped |= error == ECONNRESET;
}

static void try_addresses(call *made, const weft_addresses *parent, uint64_t deadline) {
    for (int i = 0; i < parent->count; i++) {
        weft_endpoint there = weft_address_endpoint(parent, i, AF_UNSPEC);
        int socket = weft_endpoint_dial(&there);
        if (socket < 0)
            made->error = errno;
        else
            weft_handshakes_call(&made->attempts, socket, i, &(weft_handshake_message){0});
    }
    while (made->socket < 0 && !weft_list_empty(&made->attempts.handshakes)) {
        struct pollfd set = {made->attempts.set, POLLIN, 0};
        if (poll(&set, 1, weft_milliseconds_until(deadline)) == 0) {
            made->error = ETIMEDOUT;
            break;
        }
        weft_watches_serve(set.fd);
    }
    weft_handshakes_clear(&made->attempts);
}

int weft_contact_dial(const weft_addresses *parent, int *socket) {
    weft_addresses address = *parent;
    if (!address.count) // it has loopback alone
        address.ips[address.count++] =
            (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    call made = {.socket = -1};
    weft_handshakes_open(&made.attempts, epoll_create1(EPOLL_CLOEXEC), find_key, on_parent_proved);
    made.attempts.failed = on_attempt_failed;
    uint64_t deadline = weft_deadline(DIAL_SECONDS);
    for (int dials = 0; dials < MOST_DIALS; dials++) {
        poll(NULL, 0, dials * REDIAL_MILLISECONDS);
        made.dropped = false;
        try_addresses(&made, &address, deadline);
        if (made.socket >= 0 || !made.dropped)
            break;
    }
    close(made.attempts.set);
    *socket = made.socket;
    if (made.socket >= 0)
        return WEFT_OK;
    WEFT_SCOPED char *first = weft_address_text(&address, 0);
    return weft_fail(WEFT_ERR_SYSTEM,
                     "cannot connect back to host %s (%s%s): %s; check the firewall", address.host,
                     first, address.count > 1 ? ", and other addresses" : "", strerror(made.error));
}
