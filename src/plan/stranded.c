// A depth-first search over the switches finds every cable and switch that alone joins some of them
// to the others (Hopcroft and Tarjan's bridges and cut vertices).

#include "plan/stranded.h"

#include "base/array.h"
#include "base/base.h"

typedef struct {
    int arrival; // the link that the search came by, or -1
    int next;    // the position of its next link to follow
    int order, lowest;
    int hosts, hosts_below;  // its own, and those of its subtree too
    int parted, most_parted; // hosts in the subtrees that its loss would part, and in the largest
} search_node;

static void leave_node(const weft_fabric *fabric, search_node *nodes, int node) {
    search_node *child = &nodes[node];
    search_node *parent = &nodes[weft_link_from(fabric, child->arrival)];
    parent->lowest = WEFT_MIN(parent->lowest, child->lowest);
    parent->hosts_below += child->hosts_below;
    if (child->lowest >= parent->order) {
        parent->parted += child->hosts_below;
        parent->most_parted = WEFT_MAX(parent->most_parted, child->hosts_below);
    }
}

static void search_from(const weft_fabric *fabric, search_node *nodes, int root, int *visits) {
    nodes[root].arrival = -1;
    nodes[root].order = nodes[root].lowest = ++*visits;
    for (int at = root;;) {
        search_node *node = &nodes[at];
        if (node->next == weft_node_degree(fabric, at)) {
            if (at == root)
                return;
            leave_node(fabric, nodes, at);
            at = weft_link_from(fabric, node->arrival);
            continue;
        }
        int link = fabric->out.items[fabric->out.first[at] + node->next++], to = fabric->to[link];
        bool came_by_it = link == (node->arrival ^ 1) && weft_link_cables(fabric, link) == 1;
        if (!weft_is_switch(fabric, to) || came_by_it)
            continue;
        if (nodes[to].order) {
            node->lowest = WEFT_MIN(node->lowest, nodes[to].order);
            continue;
        }
        nodes[to].arrival = link;
        nodes[to].order = nodes[to].lowest = ++*visits;
        at = to;
    }
}

int *weft_count_stranded(const weft_fabric *fabric) {
    WEFT_SCOPED search_node *nodes = WEFT_NEW(search_node, fabric->nodes);
    WEFT_SCOPED int *in_part = WEFT_NEW(int, fabric->components);
    for (int host = 0; host < fabric->hosts; host++) {
        int leaf = fabric->adapters + weft_adapter_switch(fabric, host);
        nodes[leaf].hosts_below = ++nodes[leaf].hosts;
        in_part[fabric->component[leaf]]++;
    }
    for (int node = fabric->adapters, visits = 0; node < fabric->nodes; node++) {
        if (!nodes[node].order)
            search_from(fabric, nodes, node, &visits);
    }
    int *stranded = WEFT_NEW(int, fabric->nodes + fabric->links / 2);
    for (int at = fabric->adapters; at < fabric->nodes; at++) {
        const search_node *node = &nodes[at];
        int all = in_part[fabric->component[at]];
        stranded[at] = all - WEFT_MAX(all - node->hosts - node->parted, node->most_parted);
        if (node->arrival >= 0 && node->lowest == node->order)
            stranded[fabric->nodes + node->arrival / 2] =
                WEFT_MIN(node->hosts_below, all - node->hosts_below);
    }
    return stranded;
}
