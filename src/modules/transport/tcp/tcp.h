// The tcp transport: one socket for each pair of ranks that talk, serving both directions.
//
//   dial.c     makes connections, on the helper thread, and proves that each end is of this job
//   send.c     writes frames, and gathers a burst of small ones
//   receive.c  polls, and hands what comes to a stream
//   tcp.c      the module, routes and liveness
//
// A connection that ends is made again. The new one starts with a count of the frames sent before
// it, so the receiver knows whether any was lost. Only then, or if the peer is gone, does the job
// end. Packets of `retransmit` are not counted, since it sends them again. A guest's connection
// is made only once, and the engine judges its end.
#pragma once

#include "modules/transport/net/address.h"
#include "modules/transport/net/burst.h"
#include "modules/transport/net/carrier.h"
#include "modules/transport/net/stream.h"

// All that this process has to do with one peer. It lasts until the transport stops.
typedef struct {
    weft_carrier carrier; // its `link` serves each link to the peer in turn

    // Under weft_net_lock, from here to `stream`.
    weft_addresses address;
    int socket;          // the connection that is written to, or -1
    uint32_t generation; // how many there have been
    weft_list sockets;   // those not yet read to their end, oldest first; receive.c closes them

    weft_list dialling;   // a node in dial.c's list, or a list by itself
    weft_list handshakes; // this process's attempts
    bool committed;       // one of them has sent its proof
    unsigned tries, ticks;
    int errors[WEFT_ADDRESS_CHOICES]; // why each address last failed

    char *out; // bytes that have been accepted, and not yet written
    size_t out_begin, out_end, out_room;
    size_t partial;  // written of a refused frame, whose rest goes before `out`
    uint64_t frames; // accepted from links
    bool blocked;    // the socket is full
    weft_list unwritten;
    weft_burst burst;

    uint32_t segments; // received at the last beat
    unsigned silence;  // in beats
    bool sentinel;     // to be dialled at the next beat
    unsigned refusals; // of those dials, since this rank finished

    // The engine's thread reads these without the lock.
    weft_stream stream;
    _Atomic int reading; // the oldest of `sockets`, or -1; published by the epoll set
    weft_list held;
} weft_route;

extern const weft_transport weft_transport_tcp;

// Unless they say otherwise, these need the lock.

// Made on first use, from the address that the peer published.
weft_route *weft_tcp_route(int peer, const weft_addresses *address);
void weft_tcp_connected(weft_route *route, int socket, uint32_t generation);
void weft_tcp_disconnected(weft_route *route);
void weft_tcp_tune(int socket, bool loopback);

int weft_tcp_dial_start(weft_addresses *address);
int weft_tcp_dial_invite(weft_addresses *wide); // takes the lock itself
void weft_tcp_dial_stop(void);
void weft_tcp_dial(weft_route *route); // unless it is connected or being dialled
void weft_tcp_hang_up(weft_route *route);
extern _Atomic int weft_tcp_dials; // how many routes are being dialled; only a hint, so relaxed

int weft_tcp_send_start(void);
void weft_tcp_send_stop(void);
void weft_tcp_write(weft_route *route);   // what it can of `out`
void weft_tcp_restart(weft_route *route); // drops `out`, to begin afresh on the next connection

bool weft_tcp_post(weft_carrier *carrier, const weft_frame *frame, const void *payload);

// These two take the lock themselves. A turn of progress ends a burst and writes what it left.
bool weft_tcp_send(weft_link *link, const weft_frame *frame, const void *payload);
bool weft_tcp_end_burst(void);

int weft_tcp_receive_start(void);
void weft_tcp_receive_stop(void);
void weft_tcp_receive_prepare(weft_route *route);
void weft_tcp_receive_from(weft_route *route, int socket);
void weft_tcp_receive_release(weft_route *route);
void weft_tcp_rewatch(weft_route *route); // after `blocked` has changed
