// How a process reaches the agent that mpiexec has on its host (launch/agent).
//
// A rank inherits a PMI socket, as under any launcher. But a wrapper may close it, and a helper
// that the wrapper starts may inherit it too. So a process calls the agent by name and claims its
// rank. The first to do so is the rank for as long as it lives, and its call becomes its PMI
// socket.
#pragma once

#include <sys/types.h>

#include "base/local_socket.h"

typedef enum { WEFT_AGENT_CLAIM } weft_agent_request_kind;

typedef struct {
    int32_t kind, rank;
} weft_agent_request;

// The agent's side. The first sets the variable by which a child finds it, given the inode of the
// child's PMI socket. The last sends a failure, with the thread's latest message, or WEFT_OK.
void weft_agent_announce(uint64_t id, ino_t pmi_socket);
weft_local_address weft_agent_address(uint64_t id);
void weft_agent_answer(int caller, int failure);

// The socket that PMI_FD names, if this process has inherited one under that number; or -1.
int weft_inherited_pmi_socket(void);

// Claims the rank, and names the call in PMI_FD. False if another process is the rank. It does
// nothing if there is no agent to ask: under another launcher, or in a container.
bool weft_agent_claim(void);

// The process at the other end of a local socket, or 0 if that cannot be seen from here.
pid_t weft_socket_peer(int socket);
