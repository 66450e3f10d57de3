// Contexts: the numbers that keep communicators' messages apart, and the one table by which a frame
// finds what its context names. Windows and batches are reached through their communicators.
#pragma once

#include "engine/core/slot.h"

// A communicator owns the contexts from its own up, one for each plane.
typedef enum {
    WEFT_PLANE_USER,
    WEFT_PLANE_COLLECTIVE,
    WEFT_PLANE_CREATION, // making communicators from a subgroup or through a bridge, under a tag
    WEFT_PLANE_INNER,    // of `local`: its part in a collective of the intercommunicator
    // No program has a handle to a `local`, so this shares its number.
    WEFT_PLANE_PARTITIONED = WEFT_PLANE_INNER,
    WEFT_PLANE_LOCAL = 4, // the context of an intercommunicator's `local` starts here
    WEFT_PLANES = 8
} weft_plane;

// Contexts that weft_context_mint never gives.
enum {
    WEFT_CONTEXT_WORLD = 0,
    WEFT_CONTEXT_SELF = WEFT_PLANES,
    WEFT_CONTEXT_BOOTSTRAP = 2 * WEFT_PLANES, // for agreeing on a context without a parent
};

// A context that no process has minted or ever will. One member mints it and tells the others. A
// process can mint 2^60 divided by the size of its job, so they are never reused.
uint64_t weft_context_mint(void);

// Records that this process has made a communicator with that context.
void weft_context_mark_used(uint64_t context);

// True only if this process has never had a communicator with that context. It may be false of one
// that is made out of the order of minting, or that another job minted.
bool weft_context_is_new(uint64_t context);

// What this process has under one context. Other ranks may speak of a communicator before it is
// made here, so an entry can be older than its communicator. It ends with the last one.
typedef struct weft_context_entry {
    uint64_t context;
    weft_comm *comm; // the newest, or NULL; a fixed context may have several
    void *sequences; // engine/coll/sequence.h's own
    void (*release_sequences)(struct weft_context_entry *entry); // optional
    struct weft_context_entry *next_in_bucket;
} weft_context_entry;

// NULL if there is none.
weft_context_entry *weft_context_find(uint64_t context);
weft_context_entry *weft_context_find_or_add(uint64_t context);
void weft_context_remove(weft_context_entry *entry);
