// Links to the processes of other jobs, and how they end.
//
// When no group names such a process any more, it is told so with a FAREWELL, and drains. It closes
// the connection on hearing that, whether or not it still names this process. The peer is then
// closed, and all that was kept for it is freed.
//
// A process that finalises says so too. One that vanishes without a word ends this job, unless no
// communicator has it any more.
#pragma once

#include "engine/channel/stack.h"
#include "engine/peer/group.h"
#include "engine/peer/remote_job.h"

// Starts to listen for other jobs. After a failure the address is one that nobody will admit.
int weft_process_address_make(weft_process_address *address);

// Two steps of a meeting, for processes that may have met before. Every member of both groups must
// finish one before any begins the next, and the second before any sends. The first waits until
// those of the group that were draining have closed. The second lets closed ones connect afresh.
void weft_remote_group_await_closing(const weft_group *group);
void weft_remote_group_reopen(const weft_group *group);

// The transport and reliability of every remote process's channel, and where this one listens.
void weft_remote_process_route(int peer, weft_stack *stack, void *address, size_t *bytes);

// From the transport, inside progress: the process's last frame has been delivered.
void weft_remote_process_lost(int peer);

// A process bids no farewell to one that it never talked to, so it may have ended unnoticed. Call
// this before posting a question that needs no answer from a process that has ended.
void weft_remote_process_will_ask(int peer);

// From the transport, in a poller of its own: a first connection has failed. True if only such
// questions were lost; the peer's transport state is then gone. Otherwise the job must end.
bool weft_remote_process_unreachable(int peer);

// Optional. Hears that a process has been closed, so that no answer will come from it.
extern void (*weft_on_process_closed)(int peer);

// Whether some group names a process of another job.
bool weft_remote_jobs_named(void);

// Says farewell, and waits until no other job needs anything more from this process.
void weft_remote_jobs_leave(void);
