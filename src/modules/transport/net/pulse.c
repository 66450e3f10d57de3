#include "modules/transport/net/pulse.h"

#include <linux/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "engine/core/helper.h"
#include "modules/transport/net/timers.h"

enum { ESTABLISHED = 1, SYN_SENT }; // the header that names them clashes with linux/tcp.h

// A connection to a peer's witness, at one of its addresses.
typedef struct weft_witness_call {
    int socket;
    uint32_t segments;
} call;

static weft_watch listener = {.descriptor = -1};
static uint16_t port;

static void set_option(int socket, int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
}

// The kernels are not left to judge it: TCP_USER_TIMEOUT would end one whose reader only computes.
void weft_socket_keep_alive(int socket) {
    enum { MOST_PROBES = 127 };
    int seconds = WEFT_MAX(1, (int)(2 * weft_net_beat() / WEFT_SECOND));
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, weft_net_beat() != 0);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, MOST_PROBES);
}

static struct tcp_info state_of(int socket) {
    struct tcp_info state = {0};
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state});
    return state;
}

// Under an emulator such as qemu no segments are counted, which is not silence.
bool weft_socket_has_pulse(int socket, uint32_t *segments) {
    struct tcp_info state = state_of(socket);
    if (state.tcpi_state != ESTABLISHED)
        return false;
    bool heard = !state.tcpi_segs_in || state.tcpi_segs_in != *segments;
    *segments = state.tcpi_segs_in;
    return heard;
}

static void on_callers(weft_watch *watch) {
    for (int caller; (caller = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        close(caller);
}

int weft_witness_listen(weft_addresses *own) {
    if (listener.descriptor < 0) {
        weft_addresses address;
        listener = (weft_watch){-1, EPOLLIN | EPOLLET, on_callers};
        WEFT_TRY(weft_address_bind(SOCK_STREAM, &listener.descriptor, &address));
        weft_watches_add(weft_net_service.descriptor, &listener);
        port = address.port;
    }
    own->witness = port;
    return WEFT_OK;
}

void weft_witness_stop(void) {
    if (listener.descriptor >= 0)
        close(listener.descriptor);
    listener.descriptor = -1;
}

static void hang_up(call *each) {
    if (each->socket >= 0)
        close(each->socket);
    each->socket = -1;
}

// A connection that has failed or been closed is made again.
static void renew(call *each, const weft_addresses *witness, int choice) {
    int state = each->socket < 0 ? 0 : state_of(each->socket).tcpi_state;
    if (state == ESTABLISHED || state == SYN_SENT)
        return;
    hang_up(each);
    weft_endpoint endpoint = weft_address_endpoint(witness, choice, AF_UNSPEC);
    *each = (call){.socket = weft_endpoint_dial(&endpoint)};
    if (each->socket >= 0)
        weft_socket_keep_alive(each->socket);
}

bool weft_witness_ask(weft_contact *contact) {
    if (!contact->calls) {
        contact->calls = WEFT_NEW(call, WEFT_ADDRESS_CHOICES);
        for (int i = 0; i < WEFT_ADDRESS_CHOICES; i++)
            contact->calls[i].socket = -1;
    }
    weft_addresses witness = contact->address;
    witness.port = witness.witness;
    bool stopped = false;
    for (int i = 0; i < witness.count; i++) {
        call *each = &contact->calls[i];
        stopped |= each->socket >= 0 && weft_socket_has_pulse(each->socket, &each->segments);
        renew(each, &witness, i);
    }
    return stopped;
}

void weft_witness_hang_up(weft_contact *contact) {
    for (int i = 0; contact->calls && i < WEFT_ADDRESS_CHOICES; i++)
        hang_up(&contact->calls[i]);
    free(contact->calls);
    contact->calls = NULL;
}
