// Ports: where the leaders of two groups that have never met get a socket to each other.
//
// A port's name holds a key, and each end proves that it knows the key without sending it. On the
// port's own machine a caller must also be the same user. Calls that wait drive progress.
#pragma once

#include "base/error.h"

enum { WEFT_PORT_NAME = 256 }; // room for a name

int weft_port_open(char name[WEFT_PORT_NAME]);
int weft_port_close(const char *name);
int weft_ports_close(void);

// Gives up, with `*connection` -1 and no error, when the descriptor `alarm` (or -1) is readable.
int weft_port_accept(const char *name, int alarm, int *connection);

// Waits up to `seconds` for an accept, or for ever if that is zero.
int weft_port_connect(const char *name, double seconds, int *connection);

// Writes and reads a stream socket at once, so that neither end need go first.
int weft_socket_exchange(int socket, const void *out, size_t out_bytes, void *in, size_t in_bytes);
