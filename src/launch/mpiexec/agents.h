// The job's agents, as mpiexec knows them.
//
// By ssh, mpiexec logs in to the first hosts, and each agent that is ready to some of the rest. A
// batch system's command is run by mpiexec alone: then every agent calls mpiexec first, and all but
// the first are sent on to another parent.
#pragma once

#include "launch/agent/tree/message.h"
#include "modules/transport/net/address.h"

// Once all are ready, it places the ranks and starts them.
int weft_agents_start(void);
bool weft_agents_have_started(void);

// For weft_tree_root.
bool weft_agents_have_place_for(int agent);
bool weft_agents_admit(int agent, const weft_addresses **elsewhere);
void weft_agents_hear(const weft_tree_message *report);

void weft_agents_lose(int agent, const char *how);
const char *weft_agents_host(int agent);

// The agent for a host, while the job runs. On a host that was not the job's it is a *latecomer*,
// which must be summoned, and whose loss matters only if a rank has moved there.
int weft_agents_find(const char *host);
bool weft_agents_is_ready(int agent);

// These do nothing unless they concern a latecomer, and it has not yet come or gone.
void weft_agents_summon(int agent);
void weft_agents_dismiss(int agent);
