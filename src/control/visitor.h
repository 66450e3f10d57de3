// What a visitor's thread (control/server.h) calls on. It never takes the engine's lock.
#pragma once

#include "control/change.h"

// Answers (status.c). These append a member or an item, and any comma that belongs before it.
WEFT_PRINTF(2) void weft_json_put(weft_chars *json, const char *format, ...);
void weft_json_text(weft_chars *json, const char *key, const char *text); // no key in a list

void weft_json_rank(weft_chars *json);
int weft_json_hosts(weft_chars *json);

// Changes (order.c), which the engine's thread makes in its next turn of progress.
typedef struct weft_orders weft_orders;

// Returns when the order has been carried out, or `socket` hangs up. `*orders` starts as NULL.
int weft_orders_give(weft_orders **orders, const char *verb, const char *argument, int socket);

// The visitor has gone: what it has not kept is undone. Accepts NULL.
void weft_orders_abandon(weft_orders *orders);
