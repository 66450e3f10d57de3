// What control remembers of each channel and communicator, and what was chosen for them.
//
// Only the engine's thread writes any of this. `weft status` reads it from another thread while
// the program computes, so the lists, and all that is marked as shown, change under
// weft_records_lock.
//
// A remote job may have ended since it was last spoken to, so control never sends it anything.
#pragma once

#include <pthread.h>

#include "base/array.h"
#include "base/list.h"
#include "control/policy/reason.h"
#include "control/policy/rule.h"
#include "engine/channel/channel.h"
#include "engine/coll/collective.h"
#include "engine/core/slot.h"
#include "engine/peer/remote_job.h"

extern pthread_mutex_t weft_records_lock;

// A channel to another job keeps its first stack, and gets no control messages.
static inline bool weft_channel_is_steered(const weft_channel *channel) {
    return !weft_in_remote_job(channel->peer);
}

// memcpy under that lock.
void weft_shown_copy(void *shown, const void *value, size_t bytes);

// Reads a channel's counter from another thread. The fast path counts with plain stores, so it may
// be out of date, but it is one aligned word, and nothing is reached through it.
uint64_t weft_glance_at(const uint64_t *counter);

typedef struct {
    char phase[64];
    int class;
} weft_labels;

// A raw table is the rules' own answer, in which weft_auto follows the modules that it has found.
// This is a copy without it.
weft_table weft_table_real(const weft_table *raw);

// The needs that cannot be met at that distance.
unsigned weft_locality_lacks(weft_locality locality);

// The first choice that covers the size and can serve at that distance; or NULL.
const weft_choice *weft_table_first(const weft_table *table, size_t bytes, weft_locality locality);

// The first such that is real, or else the slot's first module.
weft_choice weft_table_offer(const weft_slot *slot, const weft_table *raw, size_t bytes,
                             weft_locality locality);

// The raw table that was last chosen for each of some slots.
typedef struct {
    const weft_slot *slot;
    weft_table table;
} weft_shown_table;
typedef WEFT_ARRAY(weft_shown_table) weft_shown;

// A copy of a raw table that holds its reasons, and so may outlive the rules.
weft_table weft_table_hold(const weft_table *raw);
void weft_table_release(weft_table *held);

// Keeps such a copy of `raw`.
void weft_shown_put(weft_shown *shown, const weft_slot *slot, const weft_table *raw);
const weft_table *weft_shown_get(const weft_shown *shown, const weft_slot *slot);

// A value that follows its samples only once they have clearly left it.
typedef struct {
    float value; // NAN until the first sample
    int8_t run;  // how many samples in a row were above it, or if negative below
} weft_observation;

typedef struct weft_comm_record {
    weft_list member;
    weft_comm *comm;
    bool leads;            // this process chooses its collectives
    weft_slot_set stale;   // slots to choose again
    weft_slot_set pending; // and those being switched
    weft_labels labels;    // its own, where it has any

    // The finding that its latest collective call was timed for, or NULL; and the module meant.
    struct weft_finding *timed;
    const weft_module *timed_module;

    // Shown.
    char name[sizeof((weft_comm *)0)->name];
    weft_locality locality;
    weft_shown shown;
} weft_comm_record;

// One module of a channel's stack.
typedef struct {
    const weft_module *module;
    const char *reason; // held
} weft_layer;

typedef struct weft_channel_record {
    weft_list member;
    weft_channel *channel;
    weft_comm_record *latest; // the communicator that its tables were chosen for, or NULL
    bool stale, pending;      // its stack is to be chosen again, or is being switched
    unsigned wanted;          // a bit for each observation that a rule has asked for

    // The counters as they stood at the previous sample.
    uint64_t messages, late, sampled_at;
    bool asking;

    // Shown.
    weft_locality locality;
    weft_layer stack[3]; // transport, reliability and flow
    weft_observation observations[WEFT_OBSERVATIONS];
    weft_shown shown;
} weft_channel_record;

extern weft_list weft_channel_records, weft_comm_records;
extern weft_shown weft_process_shown;
extern const weft_slot *const weft_stack_slots[3];

// These make the record if there is none.
weft_channel_record *weft_channel_record_of(weft_channel *channel);
weft_comm_record *weft_comm_record_of(weft_comm *comm);

void weft_comm_record_free(weft_comm_record *record);
void weft_records_free(void);

// A switch that fails has no caller to return to. It is counted, and its message kept.
typedef struct {
    uint64_t count;
    int kind;
    char text[512]; // shown
} weft_refusal_log;

extern weft_refusal_log weft_refusals;
void weft_note_refusal(int kind);

// Fails with the latest refusal, if there has been one since the count was `before`.
int weft_refused_since(uint64_t before);
