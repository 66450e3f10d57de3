// How `weft ps`, `status` and `set` reach a rank.
//
// Each rank listens on an abstract socket, which leaves nothing behind however the rank ends, and
// admits its own user alone. Until someone connects, that costs a descriptor. A visitor gets a
// thread, which describes the rank even while the program computes, and hands changes to the
// engine's next turn of progress. No port is opened: the command reaches other hosts by WEFT_RSH.
//
// The rank opens with its hello. A request is a verb, a space, an argument and a NUL. Each gets one
// line of JSON with the key "rank", and after a failure "error", and "input" if the user is wrong.
//
//   status                describes the rank
//   hosts RANK            that rank names the host of every rank
//   claim                 rank 0 answers when no other visitor is changing the job
//   check PATH, add PATH  the two steps of loading a plug-in
//   adopt PATH            answered once that plug-in's policy is in force
//   apply SOURCE\nRULES   the same for rules
//   class NAME            and for a class
//   await                 and for the channels that other ranks' changes have made
//   keep, undo            end those changes; hanging up undoes them too
#pragma once

#include "base/error.h"

// The name of a rank's socket, from the user's id, the job's id and the rank.
#define WEFT_SERVER_PREFIX "weft/control/%u/"
#define WEFT_SERVER_NAME WEFT_SERVER_PREFIX "%016" PRIx64 "/%d"

// Takes the place of the rank for the first keeper of a job that can move.
enum { WEFT_SERVER_OF_KEEPER = INT32_MAX };

// And of one that a launcher holds, to say on which host its job's first rank is: from the user's
// id, the launcher's process id, the socket's descriptor in it, and that host.
#define WEFT_SIGNPOST_PREFIX "weft/launcher/%u/"
#define WEFT_SIGNPOST_NAME WEFT_SIGNPOST_PREFIX "%d/%d/%s"

// WEFT_RSH, or in a Slurm allocation a command that does the same, or else "". To be freed.
char *weft_remote_shell(void);

// The next request, to be freed; or NULL if there is none, or it is too long.
char *weft_read_request(int descriptor);

int weft_server_start(void);
void weft_server_stop(void);
