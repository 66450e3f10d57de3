// How an agent gets a TCP connection to its parent. Both ends prove that they know the job's secret
// (net/handshake.h), and until then nothing that is said has any effect.
#pragma once

#include "base/siphash.h"
#include "modules/transport/net/address.h"

// All that a new agent is told before it has a connection.
typedef struct {
    char version[16];
    uint8_t secret[WEFT_SIPHASH_BYTES];
    weft_addresses parent;
} weft_agent_invitation;

// The secret, and this agent's address while it listens.
extern weft_agent_invitation weft_own_invitation;

// Listens, unless it does so already, and gives `admit` the socket of each caller that is proved.
int weft_contact_listen(void (*admit)(int socket));
void weft_contact_stop_listening(void);

// Blocks. The socket does not.
int weft_contact_dial(const weft_addresses *parent, int *socket);
