// What Slurm prints of its jobs or its nodes: the tables of squeue and sinfo, also as a spreadsheet
// or pandas saves them; the records of `scontrol show job` and `scontrol show node`; and the JSON
// or YAML of all four.
#pragma once

#include "base/array.h"
#include "fabric/text.h"

typedef struct {
    int line;
    char *id, *hosts; // a job's number, or NULL; and a host list
    char *class;      // as a column or a job's comment names it, or NULL
    bool counts;      // a job that holds its hosts now, or nodes that are idle
    bool paused;      // a job that holds its hosts but does not run, as a suspended one
} weft_listing_row;

typedef struct {
    enum { WEFT_NO_LISTING, WEFT_JOB_LISTING, WEFT_NODE_LISTING } kind;
    bool stateless; // of nodes, but without their states
    WEFT_ARRAY(weft_listing_row) rows;
} weft_listing;

// Leaves the text as it is. If that is not Slurm's, this succeeds with the kind WEFT_NO_LISTING.
// Free the listing in any case.
int weft_listing_read(const weft_text *text, weft_listing *listing);
void weft_listing_free(weft_listing *listing);

// For the readers of each form.
typedef struct {
    const char *id, *hosts, *state, *class, *comment; // each may be NULL
} weft_listing_fields;

void weft_listing_add(weft_listing *listing, int line, weft_listing_fields fields);
bool weft_is_job_state(const char *word);
bool weft_is_node_state(const char *word);
int weft_listing_read_table(weft_text *text, weft_listing *listing);
struct json_t;
int weft_listing_load_yaml(weft_text *text, struct json_t **root); // release it in any case
