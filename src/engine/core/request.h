// A request is an operation under way. It counts its outstanding steps, and is finished when none
// is left. Requests come from a pool and never move; their index names them to peers and handles.
#pragma once

#include "base/base.h"
#include "base/list.h"
#include "datatype/type.h"
#include "engine/core/counted.h"
#include "engine/core/data.h"
#include "engine/core/envelope.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"

typedef struct weft_request weft_request;

// What differs between kinds of request. Every function is optional.
typedef struct {
    // Having one makes a request persistent. It is called with one step outstanding.
    int (*start)(weft_request *request);
    int (*cancel)(weft_request *request);
    void (*destroy)(weft_request *request); // releases `state`
    bool keep; // the user may not free it while it is active (collectives)
} weft_request_class;

struct weft_request {
    int steps;
    int error; // a kind, or zero; see weft_request_fail
    uint32_t index;
    uint8_t generation; // changes each time the request returns to the pool
    bool active;        // the user has yet to see it finish; always so unless it is persistent
    bool cancelled;
    bool synchronous;
    bool placed_late;  // a receive whose `state` is a weft_placer (engine/p2p/message.h)
    bool withdrawable; // a send whose receiver may yet be asked to drop it
    uint8_t filters;   // of an announced message, as they were chosen when it was sent
    uint8_t way;       // see `selector`
    bool both_ways; // a transfer that began while this rank was sending one, or on a crowded host
    bool unmatched; // a send that is announced or held, and not yet asked for
    const weft_request_class *class; // NULL only while in the pool
    weft_comm *comm;                 // held, or NULL
    weft_data data;                  // its type is held

    // A send's envelope; or what a receive wants and, once matched, what it got. In any other
    // request source and tag stay wildcards and `bytes` zero, as in an empty status.
    weft_match_entry entry;
    size_t bytes; // received

    void (*then)(weft_request *request); // see weft_request_then
    void *owner;
    void *state; // the class's own
    char *reason;

    // A transfer (engine/p2p/transfer.h).
    weft_channel *channel;
    size_t missing;                 // bytes yet to arrive
    struct weft_selector *selector; // if not NULL, learns how long the bytes took by `way`
    uint64_t began, spent;          // in nanoseconds, for that
    uint64_t partner;               // the other end's request; or in a send, the message's number
    uint64_t address; // of the sender's bytes, if they lie in one run and may be read directly
    uint64_t key;     // which lets a network adapter read them
    weft_list held;   // among its channel's sends that wait for credit; otherwise `next` is NULL
    struct weft_region *region; // a send's bytes, while that key is good; otherwise NULL
};

enum { WEFT_REQUEST_INDEX_BITS = 24, WEFT_REQUEST_BLOCK = 32 };

typedef struct {
    weft_request *spare; // a stack, linked through `owner`
    weft_request **blocks;
    uint32_t count;
} weft_request_pool;

extern weft_request_pool weft_requests;

// Stands for any operation that finished at once. It has index 0; releasing it does nothing.
extern weft_request weft_request_finished;

// For requests that need no functions.
extern const weft_request_class weft_plain_class;

weft_request *weft_requests_grow(void);

// `index` is below weft_requests.count.
static inline weft_request *weft_request_at(uint32_t index) {
    return &weft_requests.blocks[index / WEFT_REQUEST_BLOCK][index % WEFT_REQUEST_BLOCK];
}

// An active request with one step outstanding. `comm` may be NULL.
WEFT_INLINE weft_request *weft_request_create(const weft_request_class *class, weft_comm *comm) {
    weft_request *request = weft_requests.spare;
    if (weft_unlikely(!request))
        request = weft_requests_grow();
    weft_requests.spare = request->owner;
    request->steps = 1;
    request->active = true;
    request->cancelled = false;
    request->synchronous = false;
    request->placed_late = false;
    request->withdrawable = false;
    request->class = class;
    request->comm = comm;
    if (comm)
        weft_counted_hold((weft_counted *)comm);
    request->entry.envelope.source = WEFT_ANY_SOURCE;
    request->entry.envelope.tag = WEFT_ANY_TAG;
    request->bytes = 0;
    return request;
}

WEFT_INLINE void weft_request_set_data(weft_request *request, weft_data data) {
    request->data = data;
    if (weft_unlikely(data.type))
        weft_type_hold(data.type);
}

// Ends one step.
WEFT_INLINE void weft_request_step(weft_request *request) {
    if (--request->steps)
        return;
    weft_state_changed = true;
    if (weft_unlikely(request->then)) {
        void (*then)(weft_request *) = request->then;
        request->then = NULL;
        then(request);
    }
}

// Gives the request an error, unless `kind` is zero, with the calling thread's latest message as
// its reason. The first error stays. It ends no step.
void weft_request_fail(weft_request *request, int kind);

// Returns the request's error, if any, and makes its reason the thread's latest message. The
// request is then free of it.
int weft_request_take_error(weft_request *request);

// Calls `then`, with `owner` in the request, as soon as it is finished: perhaps at once, perhaps
// inside progress, where it may start operations and release requests but must not wait.
void weft_request_then(weft_request *request, void (*then)(weft_request *), void *owner);

// Gives up a request. If it is unfinished, the operation goes on.
void weft_request_release(weft_request *request);

// For a call that leaves an operation running unseen, of which `*outstanding` now are. A program
// that makes them faster than they finish is held back, for as long as some do finish.
void weft_requests_pace(const size_t *outstanding);
extern size_t weft_requests_abandoned; // released, and not yet finished

// The end of a release, for a finished request with no error, type or state to dispose of.
WEFT_INLINE void weft_request_recycle(weft_request *request) {
    weft_comm *comm = request->comm;
    request->class = NULL;
    request->generation++;
    request->owner = weft_requests.spare;
    weft_requests.spare = request;
    if (comm)
        weft_counted_release((weft_counted *)comm);
}

// Waits for the request, releases it, and returns its error.
int weft_request_wait(weft_request *request);
