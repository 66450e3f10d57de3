// Where a rank listens, and in which order to try the addresses of another.
//
// No rule can tell a working interface from a dead bridge, so a rank publishes all that might work
// and the transports try them in turn until one proves to be the peer.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/error.h"

enum { WEFT_ADDRESS_CHOICES = 12 };

// It has no padding, and goes on the wire as it is.
typedef struct {
    uint16_t port;
    uint16_t count;
    uint16_t witness;                          // the port of net/pulse.h, or zero
    char host[58];                             // for messages
    struct in6_addr ips[WEFT_ADDRESS_CHOICES]; // fastest interface first; IPv4 as ::ffff:a.b.c.d
} weft_addresses;

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} weft_endpoint;

// What this rank would publish, without a port: no address at all if loopback will do. It takes
// weft_net_mutex. The second is a transport's `look_ahead`.
int weft_address_list(weft_addresses *address);
void weft_address_look_ahead(void);

// Where an IP address comes in that list, or -1. An empty list holds loopback.
int weft_address_place(const weft_addresses *own, const struct sockaddr *address);

// Makes a socket of `type` on a free port, listening if it is TCP, and its address. A job that lies
// wholly on this machine, and cannot move, is bound to loopback alone.
int weft_address_bind(int type, int *descriptor, weft_addresses *address);

// The same for TCP, on every interface wherever the job lies: other jobs may be anywhere. These two
// take weft_net_mutex.
int weft_address_bind_wide(int *descriptor, weft_addresses *address);
bool weft_endpoint_is_own(const weft_endpoint *endpoint); // is an address of this machine

// Has this host's interfaces listed again when they are next needed.
void weft_address_forget(void);

// An address is published without its unused entries.
void weft_address_write(const weft_addresses *address, void *out, size_t *bytes);
int weft_address_read(weft_addresses *address, const void *in, size_t bytes);

// These two need weft_net_mutex. The first leaves in a peer's address what is worth trying from
// here, likeliest first. The second makes addresses like one that has worked come first hereafter.
void weft_address_rank(weft_addresses *address, int peer);
void weft_address_worked(const struct in6_addr *ip);

bool weft_address_is_loopback(const weft_addresses *ranked);

// The `choice`th address, in the form that a socket of `family` takes. With AF_UNSPEC, in its own.
weft_endpoint weft_address_endpoint(const weft_addresses *address, int choice, int family);
socklen_t weft_endpoint_bytes(const weft_endpoint *endpoint);

// Begins a TCP connection, and gives its socket, which does not block; or -1 and errno.
int weft_endpoint_dial(const weft_endpoint *endpoint);

// The IP address at one end of a connection, or zeros if it has none.
struct in6_addr weft_socket_ip(int socket, bool far_end);

// Sockets that are dialled or bound here have had this. `local` means over loopback.
void weft_socket_tune(int socket, bool local);

// For messages: the caller frees it.
char *weft_address_text(const weft_addresses *address, int choice);
