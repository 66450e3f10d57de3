// How a process reaches the job's agent on its host (launch/agent): it calls it by name, makes one
// request, and gets one answer.
//
// A rank inherits a PMI socket, as under any launcher. But a wrapper may close it, and a helper
// that the wrapper starts may inherit it too. So a process *claims* its rank. The first to do so is
// the rank for as long as it lives, and its call becomes its PMI socket.
#pragma once

#include <sys/types.h>

#include "base/local_socket.h"

typedef enum {
    WEFT_AGENT_CLAIM,

    // From the proxy of a rank that can move: start a shim on `host`, with the invitation that
    // follows the request. Only a failure is answered.
    WEFT_AGENT_ADOPT,

    // From its shim.
    WEFT_AGENT_FLUSH,   // answered once mpiexec has all that the rank has written
    WEFT_AGENT_ARRIVED, // the rank now runs here
    WEFT_AGENT_ABORTED, // with `status`
    WEFT_AGENT_EXITED,  // with waitpid's `status`, and `flags`
} weft_agent_request_kind;

typedef enum {
    WEFT_HAD_INITIALIZED = 1,
    WEFT_HAD_FINALIZED = 2,
    WEFT_OF_PROXY = 4, // it is the rank's proxy that has gone
} weft_exit_flags;

enum { WEFT_LONGEST_INVITATION = 8192 };

typedef struct {
    int32_t kind, status, flags;
    int32_t rank; // is filled in by the call
    char host[128];
} weft_agent_request;

// The agent's side. The first sets the variable by which a child finds it; `pmi_socket` is the
// inode of the child's, or 0. The last sends a failure with its text, or WEFT_OK.
void weft_agent_announce(uint64_t id, int rank, ino_t pmi_socket);
weft_local_address weft_agent_address(uint64_t id);
void weft_agent_answer(int caller, int failure, const char *text);

// Makes a request, and gives the connection on which its answer will come.
int weft_agent_call(weft_agent_request request, const void *invitation, size_t bytes,
                    int *connection);
int weft_agent_await(int connection);

// Both of those.
int weft_agent_ask(weft_agent_request request);

// Claims the rank, and names the call in PMI_FD. False if another process is the rank. It does
// nothing if there is no agent to ask: under another launcher, or in a container.
bool weft_agent_claim(void);

// The socket that PMI_FD names, if this process has inherited one under that number; or -1.
int weft_inherited_pmi_socket(void);

// The process at the other end of a local socket, or 0 if that cannot be seen from here.
pid_t weft_socket_peer(int socket);
