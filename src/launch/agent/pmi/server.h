// The PMI-1 server for the ranks of this host.
#pragma once

#include "launch/agent/ranks.h"

// Serves the rank on this socket, in place of any other. The socket must not block.
void weft_server_attach(weft_rank *rank, int socket);

// Takes whatever requests the rank has sent.
void weft_server_serve(weft_rank *rank);

// Answer a rank that waits: for a value, which may be NULL, and in the barrier.
void weft_server_answer(const weft_rank *rank, const char *value);
void weft_server_release(const weft_rank *rank);
