// A network as a reader or generator puts it together, with nodes in any order. Adding never fails:
// past a limit the draft stops growing, and weft_draft_check says so.
#pragma once

#include "fabric/fabric.h"

enum { WEFT_NO_HOST = -1, WEFT_SWITCH = -2 };

typedef struct {
    char *name;
    int host; // an adapter's host; WEFT_NO_HOST for one inside a switch; or WEFT_SWITCH
} weft_draft_node;

typedef struct {
    int ends[2];
    double rate; // 0 if the source does not say
    uint8_t ports[2];
    uint16_t lids[2];
} weft_draft_cable;

typedef struct {
    const char *format;
    weft_names hosts, faults;
    weft_names guids; // of the switches, in the order in which they were added
    WEFT_ARRAY(weft_draft_node) nodes;
    WEFT_ARRAY(weft_draft_cable) cables;
    weft_ints first_adapter; // by host
    int switches, blocks;
    long hosts_per_switch; // asked for with an edge list; 0 if not
    weft_shape shape;
    bool overflowed;
} weft_draft;

// These return the node's number in the draft.
WEFT_PRINTF(2) int weft_draft_switch(weft_draft *draft, const char *format, ...);
int weft_draft_host(weft_draft *draft, const char *name); // its first adapter, added if need be
int weft_draft_adapter(weft_draft *draft, const char *name, const char *host); // `host` may be NULL

void weft_draft_join(weft_draft *draft, int node, int other);
void weft_draft_add_cable(weft_draft *draft, weft_draft_cable cable);

// Hangs `count` new hosts, named h0, h1, ... in turn, on a switch.
void weft_draft_add_hosts(weft_draft *draft, int node, long count);

// Refuses a network of this size, before any of it is made.
int weft_check_size(double hosts, double switches, double cables);
int weft_draft_check(const weft_draft *draft);

// Free the draft afterwards, whether this succeeds or not.
int weft_draft_finish(weft_draft *draft, double bandwidth, weft_fabric **result);
void weft_draft_free(weft_draft *draft);

// Records a fault in the wiring. After the first hundred, it records only that there are more.
WEFT_PRINTF(2) void weft_add_fault(weft_names *faults, const char *format, ...);
void weft_find_faults(weft_fabric *fabric);

// The sources of drafts.
bool weft_is_generator(const char *source);
int weft_generate(const char *source, weft_draft *draft);

typedef int weft_draft_reader(weft_text *text, weft_draft *draft);
weft_draft_reader weft_read_slurm, weft_read_infiniband, weft_read_edges;
extern weft_draft_reader *const weft_yaml_reader; // in lib/weft/yaml.so
