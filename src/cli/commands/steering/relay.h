// `weft relay` connects a command to the ranks of one host (control/command/server.h). It is
// started directly on the command's host, and by WEFT_RSH elsewhere, so whoever may log in as a
// job's owner can steer it, and nobody else. It never waits for one rank, so a stopped one delays
// no other.
//
// Its operand is a job's id. Without one it connects to all the user's jobs, to hear their hellos.
// Its input is requests, each after the rank that it is for (or -1 for all) and a space; but
// without a job, a request is a name to look for among processes. Each line of its output is an
// event: a JSON object with "event", and most with "job" and "rank".
//
//   found     the rank listens here; its hello is due
//   listed    there are no more of those
//   answer    with "answer"
//   silent    an answer is late, or the rank has stopped or gone on; with "stopped" and
//             "description", which may be null
//   gone      the rank has hung up; with "description" if it still runs
//   searched  with "running": whether processes of a job of that name are here
#pragma once

#include "base/array.h"

// Begins a relay's lines, since a login may print others.
#define WEFT_RELAY_MARK "weft-relay "

// Comes before a job's id, for a relay that is to reach its first proxy and not its ranks.
#define WEFT_RELAY_PROXY "proxy:"

enum { WEFT_EVERY_RANK = -1 };

// For both ends. Reads once, and gives `take` each text that is now complete, without its `end`.
// `input` keeps the start of the next. False once the stream has ended.
typedef void weft_relay_taker(char *text, void *context);
bool weft_relay_read(int descriptor, weft_chars *input, char end, weft_relay_taker *take,
                     void *context);
