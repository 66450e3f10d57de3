// Four messages open a connection, and prove that both ends know a key without sending it. Each
// repeats the one before, a step further and signed anew.
//
//   HELLO      the caller: who it is, whom it wants, and its nonce
//   CHALLENGE  the listener adds its nonce, and so proves itself
//   PROOF      the caller does likewise, on the first of its attempts to have got this far
//   WELCOME    the listener takes the connection; to decline, it closes it
//
// A group holds the handshakes of one listener, or the attempts of one caller. They
// advance when its set is served.
#pragma once

#include "base/list.h"
#include "base/siphash.h"
#include "engine/core/helper.h"
#include "engine/peer/remote_job.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/net.h"

typedef struct {
    uint32_t protocol, step;
    uint8_t nonces[2][16];
    // What the caller dialled. An address such as a bridge's may lead to a stranger, who could
    // otherwise pass the messages on to the listener and keep the connection.
    struct in6_addr called;

    // These are tcp's.
    weft_process_name from, to;
    uint32_t generation;    // of the caller's route
    uint32_t key;           // within a job, the number of the one that signs (engine/peer/key.h)
    weft_addresses address; // the caller's, so that the listener can dial it in turn

    uint8_t tag[WEFT_SIPHASH_BYTES];
} weft_handshake_message;

typedef struct {
    weft_watch watch;
    weft_list node;
    struct weft_handshakes *group;
    int choice; // of the addresses that a caller tries
    weft_handshake_message said, heard;
    size_t heard_bytes;
    unsigned age;      // for their owner,
    uint32_t segments; // which may take the pulse of a handshake that stands still
} weft_handshake;

// NULL if the message, which may not yet be verified, cannot be meant for this end. `room` is for
// a key that is kept nowhere else: a copy of the job's secret would end up in a moved rank's image.
typedef const uint8_t *weft_key_finder(const struct weft_handshakes *group,
                                       const weft_handshake_message *message,
                                       uint8_t room[WEFT_SIPHASH_BYTES]);

typedef struct weft_handshakes {
    int set; // of watches
    weft_key_finder *find_key;
    void (*proved)(weft_handshake *handshake); // at the other end's last word; must take or drop it
    void (*failed)(struct weft_handshakes *group, int choice, int error); // optional

    weft_list strangers;  // oldest first: callers that have not yet said a true HELLO
    weft_list handshakes; // the rest
    bool committed;       // one of them has sent its proof
} weft_handshakes;

void weft_handshakes_open(weft_handshakes *group, int set, weft_key_finder *find_key,
                          void (*proved)(weft_handshake *handshake));
void weft_handshakes_clear(weft_handshakes *group);

// Each owns a socket that does not block: one that is connecting, or one that has been accepted.
void weft_handshakes_call(weft_handshakes *group, int socket, int choice,
                          const weft_handshake_message *hello);
void weft_handshakes_answer(weft_handshakes *group, int socket);

// Drops the oldest stranger if there are as many as `most`, and says whether it did.
bool weft_handshakes_evict(weft_handshakes *group, int most);

// Both end the handshake. The first returns the socket, on which a listener has said WELCOME.
int weft_handshake_take(weft_handshake *handshake);
void weft_handshake_drop(weft_handshake *handshake);
