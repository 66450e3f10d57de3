// Carries a visitor's changes (control/server.h) from its thread to the engine's, which acts on
// them in its next turn of progress.
#pragma once

#include "control/change.h"

typedef struct weft_orders weft_orders;

// Returns when the order has been carried out, or `socket` hangs up. `*orders` starts as NULL.
int weft_orders_give(weft_orders **orders, const char *verb, char *argument, int socket);

// The visitor has gone: what it has not kept is undone. Accepts NULL.
void weft_orders_abandon(weft_orders *orders);
