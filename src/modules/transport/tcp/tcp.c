#include "modules/transport/tcp/tcp.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <math.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/base.h"
#include "base/error.h"
#include "engine/channel/stack.h"
#include "engine/core/progress.h"
#include "engine/core/slot.h"
#include "engine/peer/remote_job.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/reassembly.h"
#include "modules/transport/net/timers.h"
#include "modules/transport/net/wire.h"

// Older kernels, such as 4.18, read only the low half of a rate.
static bool takes_wide_rates(int socket) {
    uint64_t rate;
    socklen_t bytes = sizeof rate;
    return !getsockopt(socket, SOL_SOCKET, SO_MAX_PACING_RATE, &rate, &bytes) &&
           bytes == sizeof rate;
}

// The kernel paces a TCP socket whatever the queueing discipline is.
static void pace_link(weft_link *link, double rate) {
    weft_route *route = WEFT_CONTAINER(link, weft_route, contact.link);
    uint64_t limit = rate < (double)INT64_MAX ? (uint64_t)rate + 1 : UINT64_MAX;
    WEFT_HOLD(&weft_net_mutex);
    if (route->socket < 0)
        return;
    if (limit > UINT32_MAX && !takes_wide_rates(route->socket))
        limit = UINT64_MAX;
    setsockopt(route->socket, SOL_SOCKET, SO_MAX_PACING_RATE, &limit, sizeof limit);
}

// A segment that the peer then reports twice was only late. A count of segments takes short
// ones for full, and the count of bytes leaps when a gap is filled.
static weft_link_counts count_traffic(weft_link *link) {
    const weft_route *route = WEFT_CONTAINER(link, weft_route, contact.link);
    struct tcp_info state = {0};
    WEFT_HOLD(&weft_net_mutex);
    getsockopt(route->socket, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state});
    uint64_t segment = state.tcpi_snd_mss;
    return (weft_link_counts){
        .packets = state.tcpi_data_segs_out,
        .lost = state.tcpi_total_retrans - state.tcpi_dsack_dups,
        .arrived = {state.tcpi_data_segs_in * segment,
                    state.tcpi_bytes_received + state.tcpi_rcv_ooopack * segment},
        .unacknowledged = state.tcpi_unacked};
}

static void close_link(weft_link *link) {
    pace_link(link, INFINITY);
}

static void prepare(void *contact) {
    weft_route *route = contact;
    route->contact.link = (weft_link){.send = weft_tcp_send,
                                      .close = close_link,
                                      .pace = pace_link,
                                      .count = count_traffic,
                                      .room = WEFT_WIRE_ROOM,
                                      .piece = WEFT_WIRE_ROOM};
    route->contact.packet_bytes = WEFT_PACKET_BYTES;
    route->socket = -1;
    route->burst.write = weft_tcp_write_burst;
    weft_tcp_dial_prepare(route);
    weft_tcp_receive_prepare(route);
}

static void abandon(weft_route *route) {
    shutdown(route->socket, SHUT_RDWR);
    route->socket = -1;
    weft_tcp_restart(route);
}

void weft_tcp_connected(weft_route *route, int socket, uint32_t generation) {
    if (route->socket >= 0)
        abandon(route);
    weft_tcp_hang_up(route);
    weft_socket_keep_alive(socket);
    route->socket = socket;
    route->generation = generation + 1;
    route->segments = route->contact.silence = 0;
    weft_tcp_receive_from(route, socket);
    weft_tcp_write(route);
    weft_retransmit_resume(&route->contact);
    weft_progress_interrupt(); // frames that were refused can now be offered again
}

void weft_tcp_disconnected(weft_route *route) {
    abandon(route);
    weft_tcp_dial(route);
}

// When the buffers are full both ways, neither kernel sends keep-alives, and their probes of the
// window grow minutes apart. Silence then means nothing until a probe goes unanswered.
static bool is_stalled(int socket, const struct tcp_info *state) {
    int unread = 0;
    ioctl(socket, FIONREAD, &unread);
    return unread && state->tcpi_notsent_bytes && !state->tcpi_unacked && state->tcpi_probes < 2;
}

// Under an emulator such as qemu no segments are counted, which is not silence.
static void check_pulse(weft_route *route) {
    enum { ESTABLISHED = 1 }; // the header that names it clashes with linux/tcp.h
    struct tcp_info state = {0};
    getsockopt(route->socket, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state});
    if (state.tcpi_state != ESTABLISHED) {
        weft_tcp_disconnected(route);
    } else if (!state.tcpi_segs_in || state.tcpi_segs_in != route->segments ||
               is_stalled(route->socket, &state)) {
        route->segments = state.tcpi_segs_in;
        route->contact.silence = 0;
    } else if (++route->contact.silence == WEFT_NET_PATIENCE) {
        if (weft_tcp_connects_once(route))
            weft_tcp_disconnected(route);
        else
            weft_net_silent(&route->contact, "its host is down or the network to it has failed");
    }
}

static void connect_route(void *route) {
    weft_tcp_dial(route);
}

static void beat(void *contact) {
    weft_route *route = contact;
    if (route->socket >= 0)
        check_pulse(route);
    else if (route->contact.watched)
        weft_tcp_dial(route);
}

static void release(void *contact) {
    weft_route *route = contact;
    weft_tcp_hang_up(route);
    weft_tcp_receive_release(route);
    weft_tcp_send_release(route);
    weft_retransmit_release(contact);
}

static int start(void) {
    WEFT_TRY(weft_tcp_dial_start());
    return weft_tcp_receive_start();
}

static void stop(void) {
    weft_tcp_dial_stop();
    weft_tcp_receive_stop();
}

weft_network weft_tcp = {
    .start = start,
    .stop = stop,
    .look = weft_tcp_look,
    .contact_bytes = sizeof(weft_route),
    .prepare = prepare,
    .connect = connect_route,
    .beat = beat,
    .release = release,
    .post = weft_tcp_post,
};

static int open_link(int peer, const void *address, size_t bytes, weft_link **link) {
    return weft_net_open(&weft_tcp, peer, address, bytes, link);
}

static void close_peer(int peer) {
    weft_net_close_peer(&weft_tcp, peer);
}

static int listen_once(void *address, size_t *bytes) {
    WEFT_TRY(weft_net_listen(&weft_tcp));
    weft_address_write(&weft_tcp_address, address, bytes);
    return WEFT_OK;
}

static int invite(void *address, size_t *bytes) {
    static weft_addresses wide;
    WEFT_TRY(weft_net_listen(&weft_tcp));
    WEFT_TRY(weft_tcp_dial_invite(&wide));
    weft_address_write(&wide, address, bytes);
    return WEFT_OK;
}

// If the peer writes to a closed socket, the kernel forgets what that socket had yet to deliver.
// Loopback loses nothing, so there it need not wait for acknowledgements, which are delayed.
static bool delivered(int peer) {
    WEFT_HOLD(&weft_net_mutex);
    const weft_route *route = weft_net_find(&weft_tcp, peer);
    int queued = route && weft_timers_has(&route->dialling);
    if (route && route->socket >= 0) {
        ioctl(route->socket,
              weft_address_is_loopback(&route->contact.address) ? SIOCOUTQNSD : SIOCOUTQ, &queued);
        queued |= route->out_end != route->out_begin;
    }
    return !queued;
}

const weft_transport weft_transport_tcp = {
    .module = {.name = "tcp",
               .summary = "A TCP connection for each pair of ranks that talk",
               .provides = WEFT_RELIABLE | WEFT_PACKETS},
    .listen = listen_once,
    .open = open_link,
    .watches = true,
    .invite = invite,
    .delivered = delivered,
    .stop = weft_net_stop,
    .look_ahead = weft_address_look_ahead,
    .close_peer = close_peer,
};
