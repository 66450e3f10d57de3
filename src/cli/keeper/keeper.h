// The keeper: what a launcher takes for a rank that can move (boot/keeper.h).
//
//   keeper.c     stands in for the rank towards the launcher, and holds the link to its warden
//   directory.c  the launcher's calls, and the other keepers' questions
//   steps.c      takes each step of a move, and passes it down a tree of keepers
//   shipping.c   the steps that copy this keeper's own rank
//   leader.c     the first keeper: orders the steps, one move at a time, for `weft` or a rank
//
// A keeper alone decides which copy of its rank lives, so there are never two. Each job here has a
// thread, which blocks.
#pragma once

#include "cli/keeper/link.h"

_Noreturn void weft_keeper_run(char **command);

void weft_keeper_thread(void *(*function)(void *), void *argument);

// Sends to the rank's warden. While the rank is being copied, it is kept for the copy that lives.
void weft_keeper_send(int kind, const void *payload, size_t bytes);

// Has the rank stopped, and its image sent on `link`. Exactly one weft_keeper_settle follows,
// even after a failure: with that link, or with -1 to let the rank go on where it was.
int weft_keeper_ship(int link);
void weft_keeper_settle(int link);

// Does what the rank has asked.
void weft_directory_serve(weft_keeper_note *request);
void weft_directory_invite(weft_invitation *invitation);
int weft_directory_dial(int rank, int *link);

// From now on addresses come from the keepers, since the launcher's are out of date.
void weft_directory_renew(void);

// A keeper has one move at a time, which ends only when every rank has resumed.
void weft_steps_begin(void);
void weft_steps_end(void);

// Takes a step here and in all the keepers below. The note returns with what they have given.
int weft_steps_take(weft_keeper_note *note);
void weft_steps_serve(int parent, weft_keeper_note *first);
void weft_steps_done(const weft_keeper_note *done); // from the rank

// A new warden has dialled. False if nobody is waiting for it.
bool weft_shipping_welcome(int link, const weft_keeper_note *hello);
int weft_shipping_step(weft_keeper_note *note);

// Makes a move, and leaves its outcome in the note.
void weft_leader_move(weft_keeper_note *note);
void weft_leader_open_door(void);
