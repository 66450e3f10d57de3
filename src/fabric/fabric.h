// A network: adapters and switches, joined by full-duplex cables. It does not change once opened,
// so threads may share it.
//
// Nodes are numbered: first each host's first adapter, so that host i is node i; then the other
// adapters; then the switches. Only switches forward, and every cable has a switch at one end.
// Cable c is the pair of links 2c and 2c + 1, one for each direction.
#pragma once

#include "base/names.h"
#include "base/order.h"
#include "fabric/hostlist.h"
#include "fabric/text.h"

enum { WEFT_MAX_SWITCHES = 1 << 21, WEFT_MAX_CABLES = 1 << 25, WEFT_MAX_DIMENSIONS = 21 };
enum { WEFT_HIGHEST_LID = 0xbfff };

enum { WEFT_NO_HOST = -1, WEFT_NO_ADAPTER = -2 }; // the owners of nodes that are no host's

#define WEFT_DEFAULT_BANDWIDTH 12.5e9 // bytes a second: 100 Gbit

typedef struct weft_fabric weft_fabric;

// A family's routing rule: the switch after `at` on the way to `host`, which is on `goal`. Switches
// are counted from 0 here.
typedef int weft_routing_rule(const weft_fabric *fabric, int at, int goal, int host);

// What a generator knows of its network's regular form.
typedef struct {
    weft_routing_rule *rule; // NULL for balanced shortest paths
    int dimensions;          // of a grid; 0 for other families
    bool wraps;
    int sizes[WEFT_MAX_DIMENSIONS]; // a grid's sides, fastest first, or what else the rule needs
} weft_shape;

typedef struct {
    uint8_t number;
    uint16_t lid; // its address
} weft_subnet_port;

// What forwarding tables refer to, in a network read from InfiniBand.
typedef struct {
    weft_names guids;                   // of the switches, in their order, as 16 hexadecimal digits
    WEFT_ARRAY(weft_subnet_port) ports; // by link: the one that it leaves through
    weft_ints *table; // by switch, by address: the link to take, or -1; NULL without tables
} weft_subnet;

struct weft_fabric {
    const char *format;
    int hosts, adapters, switches, nodes, links;
    int blocks; // of a Slurm block topology
    weft_names host_names;
    char **names;       // by node; printable ASCII
    int *owner;         // by node: an adapter's host, WEFT_NO_HOST, or WEFT_NO_ADAPTER
    weft_buckets rails; // by host: its adapters
    int *to;            // by link: the node that it leads to
    double *rate;       // by link: bytes a second
    weft_buckets out;   // by node: the links that leave it, ordered by where they lead
    int *level;         // by node: links to the nearest host, or -1 if there is no way
    int *component;     // by node: which connected part it is in
    int components;
    weft_shape shape;
    weft_subnet subnet;
    weft_names faults; // sentences about what looks wrong in the wiring
};

typedef struct {
    double bandwidth;   // bytes a second where the source gives none; 0 for the default
    const char *routes; // a file of forwarding tables, or NULL
    weft_text *text;    // to be read in place of the source, which then only names it; or NULL
} weft_fabric_options;

// `source` is a generator's recipe or the name of a file. On failure `*fabric` is NULL.
int weft_fabric_open(const char *source, const weft_fabric_options *options, weft_fabric **fabric);
void weft_fabric_free(weft_fabric *fabric);

// Gives a network read from InfiniBand its forwarding tables, as ibroute or dump_fts print them.
int weft_fabric_read_routes(weft_fabric *fabric, weft_text *text);

// Finds a host by name. A name that is unknown is tried again without its domain.
int weft_fabric_host(const weft_fabric *fabric, const char *name, int *host);

// Appends the hosts of a host list, in its order.
int weft_fabric_hosts(const weft_fabric *fabric, const char *list, weft_ints *hosts);

// The highest ratio, over the levels of a tree, of the hosts' bandwidth to that leading up from the
// level; and for each leaf, of its own hosts' to its own uplinks'. 0 if no link leads up.
double weft_fabric_oversubscription(const weft_fabric *fabric);

void weft_fabric_write_slurm(const weft_fabric *fabric, FILE *stream);
void weft_fabric_write_graphviz(const weft_fabric *fabric, FILE *stream);

// Visits each link that leaves a node.
#define weft_each_link(link, fabric, node)                                                         \
    for (int link##_index = (fabric)->out.first[node], link;                                       \
         link##_index < (fabric)->out.first[(node) + 1] &&                                         \
         (link = (fabric)->out.items[link##_index], true);                                         \
         link##_index++)

static inline int weft_link_from(const weft_fabric *fabric, int link) {
    return fabric->to[link ^ 1];
}

static inline int weft_node_degree(const weft_fabric *fabric, int node) {
    return fabric->out.first[node + 1] - fabric->out.first[node];
}

static inline bool weft_is_switch(const weft_fabric *fabric, int node) {
    return node >= fabric->adapters;
}

static inline bool weft_joins_switches(const weft_fabric *fabric, int link) {
    return weft_is_switch(fabric, fabric->to[link]) && weft_is_switch(fabric, fabric->to[link ^ 1]);
}

// An adapter's first link. Every adapter has one.
static inline int weft_adapter_link(const weft_fabric *fabric, int adapter) {
    return fabric->out.items[fabric->out.first[adapter]];
}

// The link that a switch's forwarding table gives for an adapter, or -1.
static inline int weft_table_link(const weft_fabric *fabric, int node, int adapter) {
    const weft_ints *table = &fabric->subnet.table[node - fabric->adapters];
    size_t lid = fabric->subnet.ports.items[weft_adapter_link(fabric, adapter)].lid;
    return lid < table->count ? table->items[lid] : -1;
}

// The switch, counted from 0, that an adapter's first link leads to.
static inline int weft_adapter_switch(const weft_fabric *fabric, int adapter) {
    return fabric->to[weft_adapter_link(fabric, adapter)] - fabric->adapters;
}
