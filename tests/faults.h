// A bad network for one test program, which takes over the C library's sendmsg. FAULT may be:
//
//   loss    of datagrams, 5% are lost, 5% sent twice and 5% overtaken
//   damage  one write in 50 has a bit flipped
//   reset   one write in 50 to a connection is cut short by a reset
//
// Weft writes to its network sockets under one lock, which therefore guards this state too.
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static const char *_Atomic fault = ""; // a test may change it at any time
static uint64_t fault_seed;
static long faults_made;

static inline void faults_start(void) {
    if (getenv("FAULT"))
        fault = getenv("FAULT");
    fault_seed = getenv("PMI_RANK") ? strtoull(getenv("PMI_RANK"), NULL, 10) : 0;
}

static inline void faults_finish(void) {
    CHECK(!*fault || faults_made);
}

static int socket_option(int socket, int name) {
    int value = 0;
    getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

typedef struct {
    struct sockaddr_storage to;
    socklen_t to_bytes;
    size_t bytes;
    char data[1 << 16];
} flat_message;

// Keeps only the start of a long write, as a full socket would.
static void flatten(flat_message *flat, const struct msghdr *message) {
    flat->to_bytes = message->msg_namelen;
    if (flat->to_bytes)
        memcpy(&flat->to, message->msg_name, flat->to_bytes);
    flat->bytes = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        size_t room = sizeof flat->data - flat->bytes, bytes = message->msg_iov[i].iov_len;
        bytes = bytes < room ? bytes : room;
        if (bytes)
            memcpy(flat->data + flat->bytes, message->msg_iov[i].iov_base, bytes);
        flat->bytes += bytes;
    }
}

static ssize_t send_flat(int socket, const flat_message *flat) {
    return syscall(SYS_sendto, socket, flat->data, flat->bytes, MSG_NOSIGNAL,
                   flat->to_bytes ? &flat->to : NULL, flat->to_bytes);
}

static ssize_t send_carelessly(int socket, const flat_message *flat) {
    static flat_message overtaken;
    uint64_t fate = random_below(&fault_seed, 20);
    faults_made += fate < 3;
    if (fate == 1)
        send_flat(socket, flat);
    if (fate == 2 && !overtaken.bytes) {
        overtaken = *flat;
    } else if (fate) {
        send_flat(socket, flat);
        if (overtaken.bytes && random_below(&fault_seed, 2)) {
            send_flat(socket, &overtaken);
            overtaken.bytes = 0;
        }
    }
    return (ssize_t)flat->bytes;
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    static flat_message flat;
    bool loss = !strcmp(fault, "loss");
    if (!*fault || socket_option(fd, SO_DOMAIN) == AF_UNIX ||
        (loss ? socket_option(fd, SO_TYPE) != SOCK_DGRAM : random_below(&fault_seed, 50) != 0))
        return syscall(SYS_sendmsg, fd, message, flags);
    flatten(&flat, message);
    if (loss)
        return send_carelessly(fd, &flat);
    faults_made++;
    if (!strcmp(fault, "damage")) {
        // Half of the hits are on headers.
        size_t span = random_below(&fault_seed, 2) || flat.bytes < 100 ? flat.bytes : 100;
        flat.data[random_below(&fault_seed, span)] ^= (char)(1 << random_below(&fault_seed, 8));
        return send_flat(fd, &flat);
    }
    size_t bytes = flat.bytes;
    flat.bytes = random_below(&fault_seed, bytes + 1);
    send_flat(fd, &flat);
    // ThreadSanitizer would take the C library's connect for the making of a new socket.
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    CHECK(!syscall(SYS_connect, fd, &nowhere, sizeof nowhere));
    return (ssize_t)bytes;
}
