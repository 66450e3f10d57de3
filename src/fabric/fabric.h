// A network: adapters and switches, joined by full-duplex cables. It does not change once opened,
// so threads may share it.
//
// Nodes are numbered: first each host's first adapter, so that host i is node i; then the other
// adapters; then the switches. Only switches forward, and every cable has a switch at one end.
// Cable c is the pair of links 2c and 2c + 1, one for each direction.
#pragma once

#include <stdio.h>

#include "base/array.h"
#include "base/names.h"
#include "base/order.h"
#include "fabric/hostlist.h"
#include "fabric/text.h"

enum { WEFT_MAX_SWITCHES = 1 << 21, WEFT_MAX_CABLES = 1 << 25, WEFT_MAX_DIMENSIONS = 21 };
enum { WEFT_HIGHEST_LID = 0xbfff };

enum { WEFT_MAX_RAILS = 64 };

// The owners of nodes that are no host's: an adapter inside a switch, a switch, and an adapter that
// does not say whose it is.
enum { WEFT_NO_HOST = -1, WEFT_NO_ADAPTER = -2, WEFT_UNNAMED_HOST = -3 };

typedef enum {
    WEFT_ROUTING_STATIC,   // one path to each destination
    WEFT_ROUTING_HASHED,   // each message takes any of the shortest paths, by a hash
    WEFT_ROUTING_ADAPTIVE, // messages spread over the paths that have least load
} weft_routing;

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
    bool detours; // adaptive routing may go through any other switch, as in a dragonfly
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
    weft_routing routing;
    bool unknown_trunks; // nothing gave their widths, so they are wide enough never to block
    bool nameless;       // no adapter names its host, so GUIDs stand for hosts' names
    bool damaged;        // it has lost a part, so its rule or tables may lead nowhere
    weft_names host_names;
    char **names;       // by node; printable ASCII
    int *owner;         // by node: an adapter's host, or one of the owners above
    weft_buckets rails; // by host: its adapters
    int *to;            // by link: the node that it leads to
    double *rate;       // by link: bytes a second
    int *width;         // by cable: how many real ones it stands for; NULL if each is one
    weft_buckets out;   // by node: the links that leave it, ordered by where they lead
    int *level;         // by node: links to the nearest host, or -1 if there is no way
    int *component;     // by node: which part it is in, of those that switches join
    int components;
    weft_shape shape;
    weft_subnet subnet;
    weft_names faults;      // sentences about what looks wrong in the wiring
    weft_names assumptions; // sentences about what the source left open
    weft_ints trunks;       // of a draft: the links, from child to parent, of unknown width
};

typedef struct {
    double bandwidth;   // bytes a second where the source gives none; 0 for the default
    const char *routes; // a file of forwarding tables, or NULL
    weft_text *text;    // to be read in place of the source, which then only names it; or NULL
    // These are as the user wrote them, or NULL. Each may also follow the source, as in
    // `topology.conf,rails=2`, and then counts for more than the field here.
    const char *routing;          // static, hashed or adaptive
    const char *rails;            // adapters on each host
    const char *trunks;           // cables in each trunk; or by level, from the leaves up: 8/4
    const char *oversubscription; // in place of `trunks`
    const char *hosts;            // of a graph: how many on each leaf, or which vertices are hosts
    const char *leaves;           // of a graph: the switches that get hosts
    const char *topology;         // which of those in a topology.yaml
} weft_fabric_options;

// `source` is a generator's recipe or the name of a file. On failure `*fabric` is NULL.
int weft_fabric_open(const char *source, const weft_fabric_options *options, weft_fabric **fabric);
void weft_fabric_free(weft_fabric *fabric);

// What has failed: a link's cable, or a switch. The other is -1.
typedef struct {
    int link, node;
} weft_loss;

// A copy that lacks the part, in which routes that crossed it take a shortest path instead. Hosts
// keep their numbers, and switches their order; links are numbered afresh. A host that loses its
// last cable hangs on a further switch, which nothing joins. A trunk loses one of its cables.
weft_fabric *weft_fabric_without(const weft_fabric *fabric, weft_loss loss);

// What would have to be bought. A trunk counts as the cables that would give its bandwidth.
typedef struct {
    long switches, adapters;
    long ports, most_ports; // in use: on all switches, and on any one
    long cables, host_cables, switch_cables;
} weft_inventory;

weft_inventory weft_fabric_inventory(const weft_fabric *fabric);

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

static inline int weft_link_cables(const weft_fabric *fabric, int link) {
    return fabric->width ? fabric->width[link / 2] : 1;
}

static inline int weft_host_rails(const weft_fabric *fabric, int host) {
    return fabric->rails.first[host + 1] - fabric->rails.first[host];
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
