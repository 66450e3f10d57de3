// The tcp transport: one socket for each pair of ranks that talk, serving both directions.
//
//   dial.c     makes connections, on the helper thread
//   send.c     writes frames, and gathers a burst of small ones
//   receive.c  polls, and hands what comes to a parser
//   tcp.c      the module, routes and liveness
//
// A connection that ends is made again. The new one starts with a count of the frames sent before
// it, so the receiver knows whether any was lost. Only then, or if the peer is gone, does the job
// end. Packets of `retransmit` are not counted, since it sends them again. The connection to a
// process of another job is made only once, and the engine judges its end.
#pragma once

#include "base/array.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/channel/stack.h"
#include "engine/peer/remote_job.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/burst.h"
#include "modules/transport/net/carrier.h"
#include "modules/transport/net/handshake.h"
#include "modules/transport/net/net.h"
#include "modules/transport/net/pulse.h"
#include "modules/transport/net/timers.h"
#include "modules/transport/net/wire.h"

// All that this process has to do with one peer. It is under weft_net_mutex, as far as `parser`.
typedef struct {
    weft_contact contact;
    int socket;          // the connection that is written to, or -1
    uint32_t generation; // how many there have been
    weft_ints sockets;   // those not yet read to their end, oldest first; receive.c closes them

    weft_list dialling; // of weft_tcp_dialling
    weft_handshakes attempts;
    unsigned tries, ticks; // the second since dialling began, or an attempt last had a pulse
    int errors[WEFT_ADDRESS_CHOICES]; // why each address last failed
    unsigned refusals;                // of a peer that is watched, since this rank finished
    weft_list unreachable;            // of remote processes that the engine has yet to hear of

    char *out; // bytes that have been accepted, and not yet written
    size_t out_begin, out_end, out_room;
    size_t partial;  // written of a refused frame, whose rest goes before `out`
    uint64_t frames; // accepted from links
    bool blocked;    // the socket is full
    weft_list unwritten;
    weft_burst burst;

    uint32_t segments; // received at the last beat

    // The engine's thread reads these without the lock.
    weft_parser parser;
    _Atomic int reading; // the oldest of `sockets`, or -1; published by the epoll set
    weft_list held;
} weft_route;

extern weft_network weft_tcp; // wanted by each socket, and each route that is being dialled

static inline bool weft_tcp_connects_once(const weft_route *route) {
    return weft_in_remote_job(route->contact.peer);
}

// Unless they say otherwise, these need the lock.

void weft_tcp_connected(weft_route *route, int socket, uint32_t generation);
void weft_tcp_disconnected(weft_route *route);

extern weft_addresses weft_tcp_address;
extern weft_timers weft_tcp_dialling;
int weft_tcp_dial_start(void);
int weft_tcp_dial_invite(weft_addresses *wide); // takes the lock itself
void weft_tcp_dial_stop(void);
void weft_tcp_dial_prepare(weft_route *route);
void weft_tcp_dial(weft_route *route); // unless it is connected or being dialled
void weft_tcp_hang_up(weft_route *route);

bool weft_tcp_send(weft_link *link, const weft_frame *frame, const void *payload); // locks
bool weft_tcp_post(void *contact, const weft_frame *frame, const void *payload);
void weft_tcp_write_burst(weft_burst *part);
void weft_tcp_write(weft_route *route); // what it can of `out`
void weft_tcp_send_release(weft_route *route);
void weft_tcp_restart(weft_route *route); // drops `out`, to begin afresh on the next connection

int weft_tcp_receive_start(void);
void weft_tcp_receive_stop(void);
void weft_tcp_receive_prepare(weft_route *route);
void weft_tcp_receive_release(weft_route *route); // closes its sockets
void weft_tcp_receive_from(weft_route *route, int socket);
void weft_tcp_rewatch(weft_route *route); // after `blocked` has changed
bool weft_tcp_look(bool lively);          // without the lock
