// How a command reaches the ranks of a running job (control/server.h).
//
// Each of the job's hosts runs `weft relay`, started directly here and by WEFT_RSH elsewhere. A
// relay passes each request on to the ranks of its host, and prints their answers as one line. So
// whoever may log in as the job's owner can steer it, and nobody else.
#pragma once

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
} weft_visit_relay;

typedef struct {
    const weft_arguments *arguments;
    uint64_t deadline;
    json_t *jobs;    // by id, the hello of one rank of each job that has been found
    json_t *job;     // the one that is visited
    json_t *answers; // the latest, by rank
    WEFT_ARRAY(weft_visit_relay) relays;
} weft_visit;

// Declares a visit that ends when it goes out of scope. Initialise it with its arguments.
#define WEFT_SCOPED_VISIT WEFT_FREED_BY(weft_visit_close) weft_visit
void weft_visit_close(weft_visit *visit);

// clang-format off
#define WEFT_VISIT_OPTIONS                                                                         \
    {"host", "HOST", "look for jobs on that host instead of this one"},                            \
    {"timeout", "SECONDS", "give up after that long"}
#define WEFT_MOVE_OPTIONS                                                                          \
    {"force", NULL, "part ranks even if they have a communicator from MPI_Comm_split_type"},       \
    WEFT_VISIT_OPTIONS
// clang-format on

// Finds the user's jobs that have a rank or their launcher here; with a name, only until one has
// it. `seconds` is the visit's time-out if the user gives none; 0 means never.
int weft_visit_search(weft_visit *visit, double seconds, const char *name);

// Finds the job that the first operand names, and reaches all of its ranks.
int weft_visit_open(weft_visit *visit, double seconds);

// Asks every rank, and fails with the reason of the first that fails.
int weft_visit_ask(weft_visit *visit, const char *verb, const char *argument);

// Ends the visit to the ranks, and asks the job's first keeper (cli/keeper/keeper.h) instead.
int weft_visit_ask_keeper(weft_visit *visit, const char *request, json_t **answer);

// For `migrate`, `drain` and `rebalance`. The first leaves each rank's status as the answers. The
// second moves the chosen ranks together, and adds to the result's "moves" and "pause_seconds".
int weft_moves_open(weft_visit *visit);
int weft_moves_make(weft_visit *visit, const bool *chosen, const char *host, json_t *result);

// A member of an answer; "" or 0 if there is none.
const char *weft_member_text(const json_t *object, const char *key);
json_int_t weft_member_number(const json_t *object, const char *key);

// Copies those of the keys, with spaces between, that have a value. Returns `to`.
json_t *weft_members_copy(json_t *to, const json_t *from, const char *keys);
