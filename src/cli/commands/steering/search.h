// How a command finds the user's running jobs.
#pragma once

#include "cli/command.h"

typedef struct {
    const char *name;  // that is looked for; or NULL for all jobs
    uint64_t deadline; // or 0

    // By id, one rank's hello. It has "via" if it was found on another host, and "silent" for those
    // ranks there that did not answer. A job of which nothing is known but its id has no "name".
    json_t *jobs;
    char *doubt; // why the job may be running though it has not been found; or NULL
} weft_search;

// Finds the jobs that have a rank or their launcher here, or on `host` if that is not NULL; with a
// name, only until one has it.
int weft_search_run(weft_search *search, const char *host);
void weft_search_clear(weft_search *search);

// The first job, other than `other`, with the name or id that is looked for; or NULL.
json_t *weft_search_match(const weft_search *search, const json_t *other);

// Lets later logins use a job's way to reach hosts, unless the user has given one.
void weft_default_rsh(const char *command);

// A member of an answer; "" or 0 if there is none.
const char *weft_member_text(const json_t *object, const char *key);
json_int_t weft_member_number(const json_t *object, const char *key);

// Copies those of the keys, with spaces between, that have a value. Returns `to`.
json_t *weft_members_copy(json_t *to, const json_t *from, const char *keys);
