// What a rank that can move says to its proxy.
//
// A launcher serves each rank on the host where it started it. So under WEFT_MIGRATE a proxy stays
// there and talks to the launcher, and the rank's parent on its present host is a shim
// (launch/proxy). The rank has nothing but pipes, which are made anew on each host.
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"
#include "boot/boot.h"

// The first three are the standard streams. The others carry messages, and have the descriptors
// from WEFT_PROXY_DESCRIPTOR up.
typedef enum {
    WEFT_PIPE_INPUT,
    WEFT_PIPE_OUTPUT,
    WEFT_PIPE_ERRORS,
    WEFT_PIPE_REQUESTS, // from the rank
    WEFT_PIPE_ANSWERS,
    WEFT_PIPE_FENCES,
    WEFT_PIPE_ORDERS,
    WEFT_PIPE_SHIM, // its own answers, which never leave the host
    WEFT_PIPES
} weft_pipe;

enum { WEFT_PROXY_DESCRIPTOR = 200, WEFT_MOST_MOVERS = 512, WEFT_MOVE_SECONDS = 60 };

static inline int weft_pipe_descriptor(weft_pipe pipe) {
    return pipe < WEFT_PIPE_REQUESTS ? (int)pipe
                                     : WEFT_PROXY_DESCRIPTOR + (int)pipe - WEFT_PIPE_REQUESTS;
}

typedef enum {
    // Requests. The first six are the calls of boot.h; those that return something are answered.
    WEFT_PROXY_START,
    WEFT_PROXY_PUT,
    WEFT_PROXY_GET,
    WEFT_PROXY_FENCE,
    WEFT_PROXY_FINISH,
    WEFT_PROXY_ABORT,
    WEFT_PROXY_IDENTITY, // `host` is the rank's, and `serial` the id of its job
    WEFT_PROXY_MOVE,     // asks for one; its outcome comes among the orders
    WEFT_PROXY_DONE,     // with the order that has this serial number
    WEFT_PROXY_SHIM,     // not from the rank: a new shim answers the invitation with this number
    WEFT_PROXY_CALL_OFF, // from another proxy: stop waiting in the steps of this move

    // Requests that the shim serves itself.
    WEFT_PROXY_KEY,
    WEFT_PROXY_CHILDREN,
    WEFT_PROXY_FREEZE,
    WEFT_PROXY_THAW,

    // Orders: the steps of a move. Every rank finishes one before any is given the next.
    // But a rank that runs on need only have heard of the last two, so it cannot hold a mover up.
    WEFT_STEP_PREPARE, // is it allowed, and can the destination be reached
    WEFT_STEP_RETREAT, // from memory that is shared with the movers
    WEFT_STEP_DRAIN,   // stop the movers, and deliver what is on its way; repeated until all has
    WEFT_STEP_ABANDON, // in place of any of those, or of the next: go on as before
    WEFT_STEP_PARK,    // the other ranks close their links to the movers
    WEFT_STEP_LEAVE,   // and the movers theirs
    WEFT_STEP_FREEZE,  // the movers' other threads; if this fails, a recall comes next
    WEFT_STEP_PACK,
    WEFT_STEP_SHIP,   // the proxies copy the movers
    WEFT_STEP_COMMIT, // these two are for the proxies alone, and let one copy live
    WEFT_STEP_RECALL,
    WEFT_STEP_UNPACK, // on the new host, or after a recall the old one
    WEFT_STEP_JOIN,   // the movers listen
    WEFT_STEP_LOCATE, // the other ranks connect to them again
    WEFT_STEP_RESUME,
} weft_proxy_message_kind;

typedef struct {
    int32_t kind;
    int32_t failure; // a kind of error, which `text` explains
    uint64_t serial;
    char text[512];

    // For the calls of boot.h.
    int32_t number; // a rank, or a status; in an image, the id of its process
    uint32_t bytes;
    char key[WEFT_BOOT_KEY + 8];
    _Alignas(8) char value[WEFT_BOOT_VALUE];

    // For a move.
    uint64_t move; // tells it from the job's other moves
    char host[128];
    double timeout;
    bool force, moved;
    int32_t count, ranks[WEFT_MOST_MOVERS];
    uint64_t inodes[WEFT_PIPES]; // of the pipes in an image
    int32_t spared[2];           // the threads that a freeze leaves running

    // What its steps give: a sum over the ranks, and the largest of each of the others.
    uint64_t balance;
    double pause_seconds, dump_seconds, restore_seconds, image_bytes;
} weft_proxy_message;

_Static_assert(sizeof(weft_proxy_message) <= PIPE_BUF, "a message is written in one piece");

// These fail if the proxy has gone. The second also gives the failure that the message carries.
int weft_proxy_tell(const weft_proxy_message *message);
int weft_proxy_hear(weft_pipe pipe, weft_proxy_message *message);

// Only proxies and shims know the job's secret. A rank gets a key in its place, which holds
// until the next move. Nothing but `key` is written, so that wiping it leaves no copy.
int weft_proxy_take_key(uint32_t moves, void *key, size_t bytes);

// Fails if a child of this process has inherited its links, which it then could not give up.
int weft_proxy_check_children(void);

// Stops all threads and processes of the rank but the caller and `helper`, and holds back the
// caller's signals. They may have any lock, so until the thaw neither may use malloc or streams.
int weft_proxy_freeze(pid_t helper, double seconds);
void weft_proxy_thaw(void);

// Puts a failure and the thread's latest error text in a message, or takes them out.
void weft_proxy_set_failure(weft_proxy_message *message, int failure);
int weft_proxy_failure(const weft_proxy_message *message);

bool weft_proxy_moves(const weft_proxy_message *message, int rank);
