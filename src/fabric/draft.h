// Making a fabric. A reader or generator adds nodes, in any order, and cables to an empty one.
// Until weft_draft_finish has numbered and indexed them it is a draft, which only these functions
// know. Adding never fails, so check the size before or while adding.
#pragma once

#include "base/base.h"
#include "fabric/fabric.h"
#include "fabric/spec.h"
#include "fabric/text.h"

// These return the node's number in the draft. `host` is NULL for an adapter inside a switch.
WEFT_PRINTF(2) int weft_draft_switch(weft_fabric *draft, const char *format, ...);
int weft_draft_adapter(weft_fabric *draft, const char *name, const char *host);
int weft_draft_unnamed_adapter(weft_fabric *draft, const char *name);

// `rate` is 0 if the source does not say.
void weft_draft_join(weft_fabric *draft, int node, int other, double rate);

// Joins two switches by cables whose number the source does not give.
void weft_draft_trunk(weft_fabric *draft, int child, int parent);

// Hangs `each` new hosts, named h0, h1, ... in turn, on each of the first so many switches, which
// must be the draft's first nodes.
void weft_draft_add_hosts(weft_fabric *draft, long switches, long each);

// Refuses a network of this size; or of the size that the draft has reached.
int weft_check_size(double hosts, double switches, double cables);
int weft_draft_check(const weft_fabric *draft);

// Fills in what the source left open: speeds, rails, and the widths of trunks.
int weft_draft_equip(weft_fabric *draft, const weft_fabric_options *options);

int weft_draft_finish(weft_fabric *draft);

// Records a fault in the wiring. After the first hundred, it records only that there are more.
WEFT_PRINTF(2) void weft_add_fault(weft_fabric *fabric, const char *format, ...);
void weft_find_faults(weft_fabric *fabric);

typedef struct {
    const char *name;
    int (*make)(weft_spec *spec, weft_fabric *draft);
} weft_generator;

// For generators, once every value has been taken: refuses what is left over, and a network that is
// too large. `cables` counts those between switches.
int weft_admit_recipe(const weft_spec *spec, double hosts, double switches, double cables);
void weft_draft_switches(weft_fabric *draft, const char *stem, long count);

// Cables a run of switches, which are in the order of their coordinates, as a mesh or torus.
void weft_draft_grid(weft_fabric *draft, const weft_shape *shape, int first, int switches);

int weft_make_dragonfly(weft_spec *spec, weft_fabric *draft);
int weft_make_slim_fly(weft_spec *spec, weft_fabric *draft);

// The generator that a recipe names, or NULL.
const weft_generator *weft_find_generator(const char *source);

// The rule of meshes and tori.
weft_routing_rule weft_in_dimension_order;

typedef int weft_draft_reader(weft_text *text, const weft_fabric_options *options,
                              weft_fabric *draft);
weft_draft_reader weft_read_slurm, weft_read_ibnetdiscover, weft_read_iblinkinfo, weft_read_edges,
    weft_read_dot;
extern weft_draft_reader *const weft_yaml_reader; // in lib/weft/yaml.so

// Whether the text is a graph in Graphviz's language.
bool weft_is_dot(const weft_text *text);
