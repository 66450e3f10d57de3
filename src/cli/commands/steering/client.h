// The control client: a command's connections to the ranks of one job, through a relay on each of
// its hosts (cli/commands/steering/relay.h).
#pragma once

#include <sys/types.h>

#include "base/base.h"
#include "cli/command.h"
#include "cli/commands/steering/link.h"
#include "cli/commands/steering/patience.h"
#include "cli/commands/steering/search.h"

typedef struct {
    uint64_t relay; // the number of the link that reaches it, or 0
    int answers_due;
    bool asked;      // the latest request was for it
    bool stopped;    // when last seen
    bool given_up;   // it is not waited for again until it speaks
    const char *via; // the host of the relay that found it, which owns the text; NULL for this one
    char *host;      // or NULL
    pid_t process;   // or 0
} weft_client_rank;

typedef struct {
    const weft_arguments *arguments;
    uint64_t deadline; // or 0
    weft_search search;
    json_t *job; // one rank's hello
    int size;
    weft_client_rank *ranks;
    json_t *answers; // by rank, to the latest request; null if there is none
    json_t *hosts;   // those that ranks are known to be on, and whether each has had a relay
    weft_relay_links relays;
    const char *step; // in a change, what a rank that is long in answering has yet to do; or NULL
} weft_client;

// Declares a client that ends when it goes out of scope. Initialise it with its arguments.
#define WEFT_SCOPED_CLIENT WEFT_FREED_BY(weft_client_close) weft_client
void weft_client_close(weft_client *client);

// clang-format off
#define WEFT_CLIENT_OPTIONS                                                                         \
    {"host", "HOST", "look for jobs on that host instead of this one"},                            \
    {"timeout", "SECONDS", "give up after that long"}
#define WEFT_MOVE_OPTIONS                                                                          \
    {"force", NULL, "part ranks even if they have a communicator from MPI_Comm_split_type"},       \
    WEFT_CLIENT_OPTIONS
// clang-format on

// When the command's time is up. `seconds` stands in for --timeout; 0 means never.
int weft_client_deadline(const weft_arguments *arguments, double seconds, uint64_t *deadline);

// Finds the job that the first operand names, and reaches those of its ranks that answer promptly.
int weft_client_begin(weft_client *client, double seconds);

// The same, and fails unless all of them answer.
int weft_client_open(weft_client *client, double seconds);

// Until the deadline. Without one, for ever, but not for a rank that stays stopped.
weft_patience weft_client_patience(const weft_client *client);

// Sends a request to one rank or to WEFT_EVERY_RANK, and waits for the answers. It fails with the
// reason of the first rank that fails, or else names those that have not answered.
int weft_client_ask_within(weft_client *client, int rank, const char *verb, const char *argument,
                           weft_patience patience);

// The same for every rank, with the client's own patience.
int weft_client_ask(weft_client *client, const char *verb, const char *argument);

// Which of the ranks that were asked have not answered, and why, as in "rank 3 (process 71 on h2)
// is stopped"; or NULL. To be freed.
char *weft_client_silence(const weft_client *client);

// Replaces the relay of a rank's host.
int weft_client_reconnect(weft_client *client, int rank, weft_patience patience);

// Ends the client to the ranks, and asks the job's first proxy (launch/proxy/proxy.h) instead.
int weft_client_ask_proxy(weft_client *client, const char *request, json_t **answer);

// For `migrate`, `drain` and `rebalance`. The first leaves each rank's status as the answers. The
// second moves the chosen ranks together, and adds to the result's "moves" and "pause_seconds".
int weft_moves_open(weft_client *client);
int weft_moves_make(weft_client *client, const bool *chosen, const char *host, json_t *result);
