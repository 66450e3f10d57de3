// A command's end of a relay (cli/commands/steering/relay.h). Nothing here waits for one relay, so
// a host that is slow or silent delays no other.
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/array.h"
#include "cli/commands/steering/relay.h"

typedef struct {
    char *host; // NULL for this one
    pid_t process;
    int socket;      // or -1 once it has ended
    bool listed;     // it has said which ranks it reaches
    bool given_up;   // and if not, it is no longer waited for
    int requests;    // that it has been sent for every rank
    uint64_t number; // tells it from every other that the command has started
    weft_chars input, output;
    size_t output_sent;
} weft_relay_link;

typedef WEFT_ARRAY(weft_relay_link) weft_relay_links;

// `operand` and `host` may be NULL.
int weft_relays_add(weft_relay_links *links, const char *host, const char *operand);

// The text leaves in later turns.
void weft_relay_send(weft_relay_link *link, const char *text);

// Sends and receives for up to that long, and says whether there was an event. A relay's end is
// reported as a NULL event.
typedef void weft_relay_listener(weft_relay_link *link, json_t *event, void *context);
bool weft_relays_turn(weft_relay_links *links, int milliseconds, weft_relay_listener *listener,
                      void *context);

// Ends one at once; or all, after a moment in which they may finish.
void weft_relay_kill(weft_relay_link *link);
void weft_relays_end(weft_relay_links *links);

// The failure of one that has not listed its ranks.
int weft_relay_failure(const weft_relay_link *link);
