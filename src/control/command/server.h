// How `weft ps`, `status` and `set` reach a rank.
//
// Each rank listens on an abstract socket, which leaves nothing behind however the rank ends, and
// admits its own user alone. Each control client gets a thread, which describes the rank even while
// the program computes. No port is opened: the command reaches other hosts by WEFT_RSH.
//
// The rank opens with its hello. A request is a verb, a space, an argument and a NUL. Each gets one
// line of JSON, in order, with the key "rank", and after a failure "error", and "input" if the user
// is wrong.
//
//   status   describes the rank
//   hosts    names the host of every rank
//
// control/command/order.h has the requests that change the job.
#pragma once

#include <inttypes.h>

#include "base/error.h"

// The name of a rank's socket, from the user's id, the job's id and the rank.
#define WEFT_SERVER_PREFIX "weft/control/%u/"
#define WEFT_SERVER_NAME WEFT_SERVER_PREFIX "%016" PRIx64 "/%d"

// A stopped rank cannot say hello, so it keeps a copy in an anonymous file of this name, which its
// owner finds in /proc. That also has "started", a time, and "next", the host of the next rank, if
// it is another.
#define WEFT_DESCRIPTION_FILE "rank-description"

// Takes the place of the rank for the first proxy of a job that can move.
enum { WEFT_SERVER_OF_PROXY = INT32_MAX };

// And of one that a launcher holds, to say on which host its job's first rank is: from the user's
// id, the launcher's process id, the socket's descriptor in it, and that host.
#define WEFT_SIGNPOST_PREFIX "weft/launcher/%u/"
#define WEFT_SIGNPOST_NAME WEFT_SIGNPOST_PREFIX "%d/%d/%s"

// WEFT_RSH, or in a Slurm allocation a command that does the same, or else "". To be freed.
char *weft_remote_shell(void);

// The next request, to be freed; or NULL if there is none, or it is too long.
char *weft_read_request(int descriptor);

// These also start and stop the thread that keeps partial reports, so that a rank which has stopped
// its server has no thread or descriptor of control's, and can move.
int weft_server_start(void);
void weft_server_stop(void);
