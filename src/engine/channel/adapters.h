// RDMA adapters: which the kernel shows, and whether a job can use them.
//
// An active port does not mean that a job can use it, and a job that would run over TCP must not
// die of trying. So at the start of a job on several hosts, the ranks hold a *trial*. Each opens an
// adapter and asks the next rank for an answer. If all get one, the ring joins every pair. If not,
// they try again with one adapter each, the same on every host, and in the end do without. One rank
// then says why.
#pragma once

#include "base/base.h"

enum { WEFT_ADAPTER_NAME = 96 };

// A transport's part in a trial.
typedef struct weft_adapter_trial {
    // As `listen`, but only on hardware, and no failure of a peer ends the job. `wanted` is what
    // `name` gave on some host, or NULL to leave it to each rank. It says how many it could choose.
    int (*open)(const char *wanted, void *address, size_t *bytes, int *choices);
    // Waits, for a limited time, until that peer has answered.
    int (*reach)(int peer, const void *address, size_t bytes);
    // Names one of those choices. The best is 0. False if there is no such one.
    bool (*name)(int choice, char name[WEFT_ADAPTER_NAME]);
    // Keeps what was opened for the job, or closes it. It also follows an `open` that failed.
    void (*end)(bool keep);
} weft_adapter_trial;

// Whether the kernel shows RDMA hardware with an active port. This loads nothing.
bool weft_kernel_has_adapter(void);

// For rules: the most adapters that any transport can drive. A job has none if it stays on one
// host, can move, or has failed its trial.
int weft_adapters(void);

// Start-up. A fence lies between each of these and the next. A job without adapters needs no other.
int weft_adapters_announce(void);
int weft_adapters_try(void);
void weft_adapters_report_unused(void);

// Whether a rank may choose any of its adapters: some may not reach the others, on another host.
bool weft_adapters_may_differ(void);
