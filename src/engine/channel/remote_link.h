// Links to the processes of other jobs. One that leaves in good order says farewell. One that
// vanishes ends this job too, unless no communicator has it any more.
#pragma once

#include "engine/channel/stack.h"
#include "engine/peer/remote_job.h"

// Starts to listen for guests. After a failure the card is one that nobody will admit.
int weft_process_address_make(weft_process_address *card);

// The transport and reliability of every guest's channel, and where this guest listens.
void weft_remote_process_route(int peer, weft_stack *stack, void *address, size_t *bytes);

// From the transport, inside progress: the guest's last frame has been delivered.
void weft_remote_process_lost(int peer);

// Says farewell, and waits until no guest needs anything more from this process.
void weft_remote_jobs_leave(void);
