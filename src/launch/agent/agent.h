// The agent: a job's one supervisor on each host. It starts the host's ranks, serves their PMI
// requests, carries their input, output and signals, and leaves nothing behind.
//
// Agents report what happens and obey orders (tree/message.h). All that concerns the job as a whole
// is decided in launch/mpiexec, whose process is also the agent of its own host. So a job on one
// host is a tree of one, and behaves as a job on many does.
#pragma once

#include <sys/wait.h>

#include "launch/agent/tree/message.h"
#include "modules/transport/net/address.h"

enum { WEFT_STATUS_CANNOT_RUN = 127 };

// What mpiexec adds to its own agent.
typedef struct {
    void (*hear)(const weft_tree_message *report);

    // Whether there is a parent for that agent yet. If not, it waits for weft_tree_admit_waiting.
    bool (*has_place_for)(int agent);

    // Whether that agent is awaited. It joins the root unless `*elsewhere` is set to another
    // parent.
    bool (*admit)(int agent, const weft_addresses **elsewhere);
} weft_tree_root;

extern struct weft_agent {
    int number;
    uint64_t id;                // random: names its socket and its files
    const weft_tree_root *root; // NULL unless it is the root
    bool stands_in;             // for one rank of another launcher (mpiexec/stand_in.h)
    weft_finish finish;
} weft_agent;

// Returns in the supervisor (guard.h).
int weft_agent_start(bool spawned);

// Returns when the agent has finished, and so have all below it.
void weft_agent_run(void);

// The whole life of an agent on another host, given the words after WEFT_AS_AGENT.
int weft_agent_serve(char **words);

void weft_agent_set_up(const weft_tree_message *setup);
void weft_agent_obey(const weft_tree_message *order);
void weft_agent_finish(weft_finish how);

// Has mpiexec end the job with this status and message, to which it adds the host.
WEFT_PRINTF(2) void weft_agent_fail(int status, const char *format, ...);

// For a failure before the agent has a parent: it prints the message, for its login, and exits.
_Noreturn void weft_agent_give_up(int failure);

// As a shell gives a status from waitpid.
static inline int weft_shell_status(int status) {
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
