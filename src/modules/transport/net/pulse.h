// Tells a rank that is stopped, as by a debugger, from one that has died or been cut off.
//
// A stopped rank answers nothing, but its kernel still takes TCP connections for it, keeps them
// alive, and resets them when the rank dies. So `tcp` judges a peer by the pulse of a connection.
//
// The other transports have a *witness* for this alone: a TCP port on which a running rank closes
// each connection at once. One that stays open therefore shows a rank that lives but cannot run,
// and a running rank that the transport itself cannot reach is still given up.
#pragma once

#include "modules/transport/net/address.h"
#include "modules/transport/net/net.h"

// Has the kernels at both ends keep an idle connection talking.
void weft_socket_keep_alive(int socket);

// Whether the connection stands, and its far end has sent anything since `*segments` was set here.
bool weft_socket_has_pulse(int socket, uint32_t *segments);

// The rest need weft_net_mutex.

// Opens this rank's witness, unless it is open, and puts its port in the address.
int weft_witness_listen(weft_addresses *own);
void weft_witness_stop(void);

// Called on each beat while a peer is silent. Says whether its witness has shown it to be stopped.
bool weft_witness_ask(weft_contact *contact);
void weft_witness_hang_up(weft_contact *contact);
