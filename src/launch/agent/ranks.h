// The ranks that this agent has started.
#pragma once

#include <sys/types.h>

#include "boot/wire.h"
#include "engine/core/helper.h"
#include "launch/agent/tree/message.h"
#include "launch/map/map.h"

typedef struct {
    int number, program;
    pid_t process; // which also names its process group
    bool running;
    bool is_proxy;  // that process is its proxy, and its shim reports its end
    pid_t claimant; // the descendant that last called to be this rank (boot/agent.h), or 0
    bool initialized, in_barrier, finalized;
    weft_watch watch;       // its PMI socket, or -1 once that is closed
    weft_pmi_stream stream; // on the same
} weft_rank;

extern struct weft_ranks {
    weft_rank *items;
    int count, universe;
} weft_ranks;

// The payload of a WEFT_ORDER_START: the first of these, and then the second for each rank.
void weft_ranks_pack_job(weft_chars *packed, const weft_job_map *map, int cores);
void weft_ranks_pack_place(weft_chars *packed, const weft_place *place);

// A failure is reported, and some of the ranks may then be running.
void weft_ranks_start(const weft_tree_message *order);

// NULL if it is not one of this host's.
weft_rank *weft_ranks_find(int number);

// Sends what the rank has written, and then that it has ended.
void weft_ranks_report_exit(int rank, int status, int flags);

// Reports the end of a rank, if the process was one.
void weft_ranks_reaped(pid_t process, int status);

// These reach whatever is in the ranks' process groups.
void weft_ranks_signal(int signal);
bool weft_ranks_have_processes(void);
