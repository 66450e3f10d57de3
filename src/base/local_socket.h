// Sockets between the processes of one user on one host. Their names are abstract, so they leave
// no file behind; anyone can connect, so each end checks who the other is.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/base.h"

typedef struct {
    struct sockaddr_un name;
    socklen_t length;
} weft_local_address;

WEFT_PRINTF(1) weft_local_address weft_local_name(const char *format, ...);

// As bind and connect.
int weft_local_bind(int socket, const weft_local_address *address);
int weft_local_connect(int socket, const weft_local_address *address);

// Makes a stream socket that listens there, with any further flags of socket(2); -1 on failure.
int weft_local_listen(const weft_local_address *address, int flags, int backlog);

// Whether the other end of a connection runs as this process's user.
bool weft_local_is_owner(int connection);

bool weft_local_give_descriptor(int connection, int descriptor);
int weft_local_take_descriptor(int connection); // -1 on failure
