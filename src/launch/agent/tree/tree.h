// The connections between a job's agents, which form a tree under mpiexec. Sending never blocks.
#pragma once

#include "launch/agent/tree/message.h"
#include "modules/transport/net/address.h"

// The most children that an agent is given.
enum { WEFT_BRANCHES = 32 };

// Blocks until there is a connection. The setup then comes as a message.
int weft_tree_join(const weft_addresses *address);

// Lets children join, at the address in weft_own_invitation.
int weft_tree_listen(void);

// In the root: answers the agents that wait to join, as far as there are places for them now.
void weft_tree_admit_waiting(void);

// From now on, a neighbour is given up once its host has been silent for WEFT_TIMEOUT.
int weft_tree_watch_neighbours(void);

// Sends a message of this agent's to its parent. The root hears its own at once.
void weft_tree_up(weft_tree_message message);

// Passes an order on towards its agent, and obeys it if it is for this one.
void weft_tree_down(weft_tree_message order);

void weft_tree_tell_child(int child, weft_tree_message message);

bool weft_tree_has_parent(void);
bool weft_tree_has_children(void);
