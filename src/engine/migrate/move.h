// The engine's part in moving ranks. A move is a switch point for the movers' channels alone.
//
// First the ranks retreat from all memory that they share with the movers. Then the movers stop,
// and their channels drain and are parked. Requests, queues and transfers know nothing of location,
// and so are simply there afterwards. The other ranks run on throughout, and what they post to a
// mover waits until it is connected again.
//
// Every rank finishes a step before any begins the next; control/command/migration.c sees to that.
#pragma once

#include "base/error.h"

// Notes the movers. Fails if they would leave behind ranks that they need.
int weft_move_prepare(const int32_t *ranks, int count, bool force);

// Whether this rank's program must stop from the drain on, as a mover's does. All ranks stop if
// some transport cannot close a single peer.
bool weft_move_stops(bool is_mover);

// Begins the retreat, which needs progress. The second says whether this rank has finished it.
void weft_move_retreat(void);
bool weft_move_has_retreated(void);

// Fails if this rank, a mover, has met another job since the move began.
int weft_move_check_alone(void);

// Lets the movers' channels drain; a rank that has stopped makes progress for `nanoseconds`. The
// sum of the results of all ranks is zero if nothing is on its way, and otherwise almost never.
uint64_t weft_move_drain(uint64_t nanoseconds);

// A rank that runs on closes its side of those channels, and listens for the movers' return.
int weft_move_park(void);

// For ranks that have stopped. Afterwards they have no links.
int weft_move_leave(void);

// For movers alone, whose other threads must be frozen. After the first, the rank holds nothing of
// its host. `host` is this rank's, whether or not it has changed. The third completes its shared
// windows. All three may be left out.
void weft_move_pack(void);
int weft_move_unpack(const char *host);
int weft_move_share(void);

// For ranks that have stopped: listens, and publishes where.
int weft_move_join(void);

// Finds where the movers are. A rank that runs on connects to them again.
void weft_move_locate(void);

// Ends the move. It may also come in place of any step up to weft_move_park.
void weft_move_finish(void);
