// Slurm's view of a network, which topology.conf and topology.yaml both describe. A reader adds
// records in any order, then finishes.
#pragma once

#include "fabric/draft.h"

typedef enum { WEFT_SLURM_SWITCH, WEFT_SLURM_BLOCK, WEFT_SLURM_RING } weft_slurm_kind;

typedef struct {
    int line;       // where it is defined
    char *children; // a list of switches, or NULL
} weft_slurm_record;

typedef struct {
    weft_text *text; // its `line` must be that of the record being added
    weft_draft *draft;
    weft_names names;                      // of the switches and blocks
    WEFT_ARRAY(weft_slurm_record) records; // beside `names`
    weft_ints nodes;                       // beside `names`: the number in the draft
    weft_ints blocks, block_sizes;
    weft_ints latest_switch; // by host: the switch that last listed it
    long repeats;            // hosts listed again under the same switch
} weft_slurm_topology;

// `hosts` and `children` are host lists, or NULL.
int weft_slurm_add(weft_slurm_topology *topology, weft_slurm_kind kind, const char *name,
                   const char *hosts, const char *children);
int weft_slurm_add_block_size(weft_slurm_topology *topology, const char *size);

// Joins the switches unless reading has ended in `failure`, and frees the topology either way.
int weft_slurm_finish(weft_slurm_topology *topology, int failure);
