// The key with which a job's ranks sign what they send each other over the network.
//
// A job that can move gets a new key at each move, so that nothing left in a mover's image admits
// anyone. The ranks that stay go on talking meanwhile, so a message says which key signed it, and
// they change in three steps. Every rank finishes one before any begins the next.
#pragma once

#include "engine/core/identity.h"

// Any thread may call these three. Keys are numbered by the moves before them.

uint32_t weft_key_current(void);

// NULL unless that key is good for talking to `peer` now.
const uint8_t *weft_key_find(uint32_t number, int peer);

// The same for a message that is never sent again: it may have been signed before the latest move.
const uint8_t *weft_key_find_recent(uint32_t number, int peer);

// The steps: accept the next key too, once it has been written to the place given; sign with it,
// and accept the old one from all but weft_movers; and accept the old one no more.
uint8_t *weft_key_place_for_next(void);
void weft_key_accept_next(void);
void weft_key_use_next(void);
void weft_key_retire_others(void);

// For a rank that has closed all its links. Later it writes the next key and uses it, without
// accepting it first.
void weft_keys_wipe(void);
