// The connections of migration: between the proxies of a job, and from a proxy to the shim that
// is its rank's parent. Both ends prove that they know the job's secret before anything else is
// said. All of these calls block, and a link may be sent on by one thread at a time.
#pragma once

#include <limits.h>

#include "base/file.h"
#include "boot/agent.h"
#include "boot/proxy.h"
#include "engine/core/identity.h"
#include "launch/proxy/clocks.h"
#include "modules/transport/net/address.h"

// A frame's kind is one of these, or the weft_pipe to or from which its bytes go.
enum {
    WEFT_LINK_MESSAGE = WEFT_PIPES,

    // To a shim. Hanging up kills its copy of the rank.
    WEFT_LINK_SECRET, // the job's, and only to the first shim, which is on the proxy's host
    WEFT_LINK_SIGNAL,
    WEFT_LINK_DUMP,     // a message: stop the rank, and send its image
    WEFT_LINK_CONTINUE, // let the stopped rank run

    // From a shim.
    WEFT_LINK_TAKEN, // the rank has read its input, so more may come
    WEFT_LINK_EXIT,  // the rank has ended

    // An image, which the proxy passes from one shim to the next: its files, what the rank has
    // yet to read from each pipe, and the dump's message. The second shim sends that message back.
    WEFT_LINK_EXPECT, // a file that the rank must find again (files.h)
    WEFT_LINK_FILE,   // its name
    WEFT_LINK_PIECE,
};

enum { WEFT_LINK_ROOM = 256 << 10 };

typedef struct {
    uint32_t kind, bytes;
} weft_link_header;

typedef struct {
    weft_link_header header;
    union {
        char payload[WEFT_LINK_ROOM + 1]; // a NUL follows it
        weft_proxy_message message;
        int number;
    };
} weft_link_frame;

bool weft_link_send(int link, int kind, const void *payload, size_t bytes);
bool weft_link_receive(int link, weft_link_frame *frame);

bool weft_link_tell(int link, const weft_proxy_message *message);
int weft_link_hear(int link,
                   weft_proxy_message *message); // leaves any failure of the message's in it

// Makes receives fail after that many seconds of silence, or with 0 never.
void weft_link_patience(int link, double seconds);

extern weft_addresses weft_proxy_address; // where this proxy listens

// Reaches the proxy of `rank`. The secret is weft_self's.
int weft_link_dial(const weft_addresses *address, int rank, int *link);

// For a connection that the proxy has accepted.
bool weft_link_admit(int link);

// What a proxy writes for `weft ward` on another host, whose agent makes it its standard input.
typedef struct {
    weft_identity identity;
    weft_addresses address;
    uint64_t serial;
    weft_clocks clocks;
    char criu[PATH_MAX]; // WEFT_CRIU, or ""
} weft_invitation;

_Static_assert(sizeof(weft_invitation) <= WEFT_LONGEST_INVITATION,
               "an agent must have room for it");
