// Slurm's view of a network, which topology.conf and topology.yaml both describe. A reader adds
// records in any order, then finishes.
#pragma once

#include "base/array.h"
#include "base/names.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/text.h"

typedef enum { WEFT_SLURM_SWITCH, WEFT_SLURM_BLOCK, WEFT_SLURM_RING } weft_slurm_kind;

// A switch or a block.
typedef struct {
    int line, node;     // where it is defined, and its number in the draft
    char *listed;       // the names of its children
    weft_ints children; // their records, in order
    size_t searched;    // of those, in the search for cycles
    bool has_hosts;
    bool open; // that search is below it
} weft_slurm_record;

typedef struct {
    weft_text *text; // its `line` must be that of the record being added
    weft_fabric *draft;
    weft_names names;                      // of the switches and blocks
    WEFT_ARRAY(weft_slurm_record) records; // beside `names`
    weft_ints blocks, block_sizes;
    weft_ints adapters, latest_switch; // by host: its node, and the switch that last listed it
    weft_shape torus;                  // the latest
    int torus_places;
    long repeats, children; // hosts listed again under the same switch; switches listed
} weft_slurm_topology;

// `hosts` and `children` are host lists, or NULL.
int weft_slurm_add(weft_slurm_topology *topology, weft_slurm_kind kind, const char *name,
                   const char *hosts, const char *children);
int weft_slurm_add_block_size(weft_slurm_topology *topology, const char *size);

// Hosts in a box of a torus's places, with x changing fastest.
typedef struct {
    long anchor[3], sides[3];
    const char *hosts;
} weft_torus_region;

// Each place of the torus gets a switch, whether it has a host or not.
int weft_slurm_add_torus(weft_slurm_topology *topology, const char *name, const long sides[3],
                         const weft_torus_region *regions, int count);

// Joins the switches.
int weft_slurm_finish(weft_slurm_topology *topology);
void weft_slurm_free(weft_slurm_topology *topology);
