// How a command reaches the ranks of a running job (control/server.h).
//
// Each of the job's hosts runs `weft relay`, started directly here and by WEFT_RSH elsewhere. A
// relay passes each request on to the ranks of its host, and prints their answers as one line. So
// whoever may log in as the job's owner can steer it, and nobody else.
#pragma once

#include <sys/types.h>

#include "base/array.h"
#include "cli/command.h"

// Begins a relay's lines, since a login may print others.
#define WEFT_RELAY_MARK "weft-relay "

// Comes before a job's id, for a relay that is to reach its first keeper and not its ranks.
#define WEFT_RELAY_KEEPER "keeper:"

// Has an abstract socket's name after its prefix, and its inode.
typedef void weft_socket_visitor(const char *rest, ino_t inode, void *context);

// Visits the unconnected sockets of this host whose names begin with `prefix`.
int weft_sockets_each(const char *prefix, weft_socket_visitor *visit, void *context);

typedef struct {
    char *host; // NULL for this one
    pid_t process;
    int socket;
} weft_relay;

typedef struct {
    json_t *job; // the hello of one of its ranks
    uint64_t deadline;
    WEFT_ARRAY(weft_relay) relays;
} weft_visit;

// clang-format off
#define WEFT_VISIT_OPTIONS                                                                         \
    {"host", "HOST", "look for jobs on that host instead of this one"},                            \
    {"timeout", "SECONDS", "give up after that long"}
// clang-format on

// Adds a hello for each of the user's jobs that has a rank or its launcher here.
int weft_jobs_list(const weft_arguments *arguments, json_t *jobs);

// Reaches every rank of the job that the first operand names. `seconds` is the time-out if the user
// gives none; 0 means never. The visit must be closed even after a failure.
int weft_visit_open(const weft_arguments *arguments, double seconds, weft_visit *visit);
void weft_visit_close(weft_visit *visit);

// Asks every rank, and fails with the reason of the first that fails. `answers`, if not NULL, gets
// a list by rank.
int weft_visit_ask(weft_visit *visit, const char *verb, const char *argument, json_t **answers);

// Ends the visit to the ranks, and asks the job's first keeper (cli/keeper/keeper.h) instead.
int weft_visit_ask_keeper(weft_visit *visit, const char *request, json_t **answer);

// A member of an answer; "" or 0 if there is none.
const char *weft_member_text(const json_t *object, const char *key);
json_int_t weft_member_number(const json_t *object, const char *key);
