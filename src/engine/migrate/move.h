// The engine's part in moving ranks. Every rank of the job takes these steps in order, and all
// finish one before any begins the next; control/migration.c sees to that.
//
// First the ranks retreat, as the program runs, from all memory that they share with the movers.
// Then they stop, deliver every frame that is on its way, and give up their links. Requests,
// queues and transfers know nothing of location, and so are simply there afterwards. The ranks find
// each other again as at start-up, and choose modules for their new places.
#pragma once

#include "base/error.h"

// Marks the movers in the table of peers. Fails if they would leave behind ranks that they need.
int weft_move_prepare(const int32_t *ranks, int count, bool force);

// Begins the retreat, which needs progress. The second says whether this rank has finished it.
void weft_move_retreat(void);
bool weft_move_has_retreated(void);

// From here on the program must not run. Progress is made by this step alone, for a while. The sum
// of what it returns on all ranks is zero if nothing is on its way, and otherwise almost never.
uint64_t weft_move_drain(uint64_t nanoseconds);

// After these two, the rank has no links.
void weft_move_park(void);
int weft_move_leave(void);

// For movers alone, whose other threads must be frozen. After the first, the rank holds nothing of
// its host. `host` is this rank's, whether or not it has changed. The third completes its shared
// windows. All three may be left out.
void weft_move_pack(void);
int weft_move_unpack(const char *host);
int weft_move_share(void);

int weft_move_join(void);
int weft_move_find_peers(void);

// Ends the move. Up to weft_move_park, it may come in place of any step.
void weft_move_advance(void);
