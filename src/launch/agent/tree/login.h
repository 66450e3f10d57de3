// Starts agents on other hosts by the site's own means, so that queueing, accounting and
// containment stay with the site. A *login* is the process here that does so: ssh, srun or the
// like.
//
// The secret is never on a command line. A new agent reads its invitation from standard input or,
// where there is none, from a private file.
#pragma once

#include <sys/types.h>

#include "base/words.h"
#include "launch/agent/tree/contact.h"
#include "launch/map/map.h"

// The first word of an agent's command line. Then come its number, and perhaps that file.
#define WEFT_AS_AGENT "--weft-agent"

typedef enum {
    WEFT_BY_RSH, // WEFT_RSH, or else ssh
    WEFT_BY_SRUN,
    WEFT_BY_PBS_TMRSH,
    WEFT_BY_BLAUNCH,
    WEFT_BY_QRSH,
} weft_login_means;

weft_login_means weft_login_choose(weft_batch_system batch_system);

// This agent must be listening. However a login ends, or fails to begin, that is reported.
void weft_login_start(weft_login_means means, int agent, const char *host);

// Starts agents 1, 2 and so on with one srun. Its end is reported for WEFT_ALL_AGENTS.
void weft_login_start_all(const weft_words *hosts);

// Reports the end of a login, if the process was one.
void weft_login_reaped(pid_t process, int status);

bool weft_is_login(pid_t process);
bool weft_logins_remain(void);

// That for one agent, or for WEFT_ALL_AGENTS every login.
void weft_login_kill(int agent);

// In the new agent, given the words after WEFT_AS_AGENT.
int weft_login_accept(char **words, weft_agent_invitation *invitation, int *agent);

// Starts a program in a session of its own, with no signal blocked. Fails with errno set.
int weft_start_apart(char *const *command, char *const *environment, const int streams[3],
                     pid_t *child);
