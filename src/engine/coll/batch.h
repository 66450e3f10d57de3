// The batch slot: large messages that are posted together leave for other hosts at planned rates.
//
// A batch is an all-to-all or neighbourhood collective, or a batch of sends: those of one
// MPI_Startall, or those posted between two turns of progress. Its messages are posted as ever, and
// a meter in each channel lets their payload out. So a plan changes neither matching nor protocol,
// nothing waits for one, and ranks need not agree on it, or even on the module.
//
// A module only says when bytes should leave. One driver, which all modules share, finds the
// batches, gathers them at a leader, and runs the meters.
#pragma once

#include "base/array.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"

// What one rank exchanges with another in a batch.
typedef struct {
    int64_t rank;
    uint64_t bytes;
} weft_portion;

typedef WEFT_ARRAY(weft_portion) weft_portions;

// Bytes that leave at an even rate. Times are seconds since the sender began its batch.
typedef struct {
    double begin, seconds;
    uint64_t bytes;
    int64_t rank; // that they go to
} weft_leg;

typedef WEFT_ARRAY(weft_leg) weft_course;

// One rank's part of a batch, as its leader knows it.
typedef struct {
    int host; // in WEFT_FABRIC, or -1
    weft_portions sends;
    weft_course course;
} weft_batch_row;

typedef struct {
    weft_module module;

    // How many seconds a send should last, while there is no plan for it. The busier of its two
    // adapters needs `adapter_seconds` for the whole batch. A module without this holds nothing
    // back.
    double (*pace)(uint64_t bytes, double adapter_seconds);

    // Optional, and used only with WEFT_FABRIC. Runs on the first rank, with a row for each rank.
    // It pushes legs onto each row's course, in the order of the row's sends. A send that gets no
    // leg is paced, and after a failure all are. `together` says that ranks begin the batch at
    // about the same time.
    int (*plan)(weft_batch_row *rows, int ranks, bool together);
} weft_batcher;

extern weft_slot weft_batch_slot;

// The rest is for Weft itself.

typedef struct {
    const weft_module *module;
    enum { WEFT_BATCH_BY_SETTINGS, WEFT_BATCH_NO_LOSSES, WEFT_BATCH_LOSSES } cause;
} weft_batch_default_choice;

typedef struct {
    // For batches that no rule covers.
    weft_batch_default_choice (*default_choice)(void);

    int (*start)(void);
    void (*stop)(void);
    void (*relocate)(void);       // ranks have moved, so every plan is in doubt
    void (*forget_choices)(void); // later batches ask the chooser again

    // These are called only while weft_batching.
    bool (*list)(weft_schedule *schedule, const weft_call *call); // see weft_batch_list
    void (*startall_begins)(void);
    void (*startall_ends)(void);
    void (*waitall_finished)(const weft_request *request); // with each of its requests
    void (*waitall_ends)(void);
} weft_batch_functions;

// Set with the slot's modules.
extern const weft_batch_functions *weft_batch_driver;

// Whether the driver runs. It starts once the job spans hosts. Until then the slot costs one test
// of this flag.
extern bool weft_batching;

// Once the engine has started. `*warning` is NULL, or something that the user should be told.
int weft_batches_start(const char **warning);
void weft_batches_stop(void);
int weft_batches_relocate(void);

// Tried first by the algorithms that send each block straight to its rank. If the call is a batch
// it lists those same messages, all at once, and returns true.
static inline bool weft_batch_list(weft_schedule *schedule, const weft_call *call) {
    return weft_batching && weft_batch_driver->list(schedule, call);
}

typedef struct {
    uint64_t batches;      // in which this rank had something to send
    uint64_t planned;      // those of them that began with a leader's plan
    uint64_t plans;        // made by this rank
    uint64_t metered;      // bytes
    uint64_t learned_rate; // in bytes a second, while `learned` paces; otherwise zero
} weft_batch_counts;

extern weft_batch_counts weft_batch_counters;
