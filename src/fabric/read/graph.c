#include "fabric/read/graph.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/order.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"
#include "fabric/text.h"

int weft_graph_vertex(weft_graph *graph, const char *name) {
    size_t number = weft_names_add(&graph->names, name);
    if (number == graph->vertices.count)
        WEFT_PUSH(graph->vertices, (weft_vertex){0});
    return (int)number;
}

int weft_graph_add_edge(weft_graph *graph, weft_edge edge) {
    WEFT_PUSH(graph->edges, edge);
    return weft_check_size(0, graph->names.count, (double)graph->edges.count);
}

int weft_graph_add_arc(weft_graph *graph, weft_edge arc) {
    char pair[32];
    snprintf(pair, sizeof pair, "%d %d", arc.ends[1], arc.ends[0]);
    if (weft_names_find(&graph->arcs, pair) >= 0)
        return weft_check_size(0, 0, (double)++graph->reversed);
    snprintf(pair, sizeof pair, "%d %d", arc.ends[0], arc.ends[1]);
    weft_names_add(&graph->arcs, pair);
    return weft_graph_add_edge(graph, arc);
}

bool weft_graph_has_hosts(const weft_graph *graph, const weft_fabric_options *options) {
    for (size_t i = 0; i < graph->vertices.count; i++) {
        if (graph->vertices.items[i].kind == WEFT_VERTEX_HOST || graph->vertices.items[i].hosts)
            return true;
    }
    return options->hosts || options->leaves;
}

static bool is_number(const char *text) {
    return weft_scan_whole(text, &(long){0});
}

static const char *name_of(const weft_graph *graph, int vertex) {
    return graph->vertices.items[vertex].label ?: graph->names.items[vertex];
}

static int find_vertices(const weft_graph *graph, const char *list, weft_ints *found) {
    WEFT_SCOPED weft_chars names = {0};
    WEFT_TRY(weft_hostlist_read(list, &names));
    weft_each_name (name, names) {
        int vertex = weft_names_find(&graph->names, name);
        if (vertex < 0)
            return weft_fail(WEFT_ERR_INPUT, "the graph has no vertex '%s'", name);
        WEFT_PUSH(*found, vertex);
    }
    return WEFT_OK;
}

// `hosts=LIST` marks vertices as hosts. `hosts=N` hangs hosts on the `leaves`, or on every switch.
static int apply_options(weft_graph *graph, const weft_fabric_options *options) {
    WEFT_SCOPED weft_ints chosen = {0};
    const char *each = options->hosts ?: "1";
    if (!is_number(each)) {
        if (options->leaves)
            return weft_fail(WEFT_ERR_INPUT, "beside leaves=, hosts must be a whole number");
        WEFT_TRY(find_vertices(graph, each, &chosen));
        for (size_t i = 0; i < chosen.count; i++)
            graph->vertices.items[chosen.items[i]].kind = WEFT_VERTEX_HOST;
        return WEFT_OK;
    }
    if (weft_graph_has_hosts(graph, &(weft_fabric_options){0}))
        return options->hosts || options->leaves
                   ? weft_fail(WEFT_ERR_INPUT, "it has its own hosts; leave out hosts= and leaves=")
                   : WEFT_OK;
    if (!strtol(each, NULL, 10))
        return weft_fail(WEFT_ERR_INPUT, "hosts must be a whole number above 0");
    if (options->leaves)
        WEFT_TRY(find_vertices(graph, options->leaves, &chosen));
    for (int vertex = 0; !options->leaves && vertex < graph->names.count; vertex++)
        WEFT_PUSH(chosen, vertex);
    for (size_t i = 0; i < chosen.count; i++) {
        weft_vertex *leaf = &graph->vertices.items[chosen.items[i]];
        leaf->hosts = leaf->hosts ?: weft_copy_text(each);
    }
    return WEFT_OK;
}

// Numbered vertices go in numerical order, so that h5 is on switch 5; others as they first appear.
static int *order_vertices(const weft_graph *graph) {
    WEFT_SCOPED double *keys = WEFT_NEW(double, graph->names.count);
    for (int i = 0; i < graph->names.count; i++) {
        long number;
        keys[i] = weft_scan_whole(graph->names.items[i], &number) ? (double)number : 1e19;
    }
    return weft_order_by(keys, graph->names.count);
}

// Hosts that are only counted are named h0, h1 and so on. `*counted` is how many there have been.
static int hang_hosts(const char *hosts, int node, long *counted, weft_fabric *draft) {
    long count;
    WEFT_SCOPED char *range = NULL;
    if (weft_scan_whole(hosts, &count)) {
        WEFT_TRY(weft_check_size((double)count + draft->adapters, 0, 0));
        hosts = range = count ? weft_format("h[%ld-%ld]", *counted, *counted + count - 1) : NULL;
        *counted += count;
    }
    WEFT_SCOPED weft_chars names = {0};
    WEFT_TRY(weft_hostlist_read(hosts ?: "", &names));
    weft_each_name (name, names)
        weft_draft_join(draft, weft_draft_adapter(draft, name, name), node, 0);
    return weft_draft_check(draft);
}

// A label may be `HOST DEVICE`, and other characters that no host's name has become underscores.
static void name_host(const weft_graph *graph, int vertex, char host[WEFT_MAX_NAME + 1]) {
    const char *name = name_of(graph, vertex);
    int length = (int)(graph->vertices.items[vertex].label ? strcspn(name, " ") : strlen(name));
    snprintf(host, WEFT_MAX_NAME + 1, "%.*s", length ?: 1, length ? name : "_");
    for (char *letter = host; *letter; letter++)
        *letter = weft_name_character(*letter) ? *letter : '_';
}

// Each cable of a host is a rail, with an adapter of its own. `nodes` are the switches', by vertex.
static int add_host_cables(const weft_graph *graph, const int *order, const int *nodes,
                           weft_fabric *draft) {
    int ends = 2 * (int)graph->edges.count;
    WEFT_SCOPED int *owners = WEFT_NEW(int, ends);
    for (int end = 0; end < ends; end++)
        owners[end] = graph->edges.items[end / 2].ends[end % 2];
    WEFT_FREED_BY(weft_buckets_free)
    weft_buckets cables = weft_buckets_make(owners, ends, graph->names.count);
    for (int i = 0; i < graph->names.count; i++) {
        int vertex = order[i];
        if (graph->vertices.items[vertex].kind != WEFT_VERTEX_HOST)
            continue;
        char host[WEFT_MAX_NAME + 1];
        name_host(graph, vertex, host);
        for (int j = cables.first[vertex]; j < cables.first[vertex + 1]; j++) {
            int end = cables.items[j], peer = owners[end ^ 1];
            if (graph->vertices.items[peer].kind == WEFT_VERTEX_HOST)
                return weft_fail(WEFT_ERR_INPUT, "the hosts %s and %.60s are joined with no switch",
                                 host, name_of(graph, peer));
            if (nodes[peer] >= 0)
                weft_draft_join(draft, weft_draft_adapter(draft, name_of(graph, vertex), host),
                                nodes[peer], graph->edges.items[end / 2].rate);
        }
        if (weft_names_find(&draft->host_names, host) < 0)
            weft_add_fault(draft, "%s has no cable, and is left out of the hosts", host);
    }
    return WEFT_OK;
}

static void add_switch_cables(const weft_graph *graph, const int *nodes, weft_fabric *draft) {
    for (size_t i = 0; i < graph->edges.count; i++) {
        const weft_edge *edge = &graph->edges.items[i];
        int one = nodes[edge->ends[0]], other = nodes[edge->ends[1]];
        if (one >= 0 && one == other)
            weft_add_fault(draft, "%s is cabled to itself", draft->names[one]);
        else if (one >= 0 && other >= 0)
            weft_draft_join(draft, one, other, edge->rate);
    }
}

static void note_guesses(const weft_graph *graph, const weft_fabric_options *options,
                         weft_fabric *draft) {
    bool numbered = true;
    for (int i = 0; i < graph->names.count; i++)
        numbered &= graph->vertices.items[i].kind == WEFT_VERTEX_LEFT_OUT ||
                    isdigit((unsigned char)*graph->names.items[i]);
    if (!numbered && !weft_graph_has_hosts(graph, options))
        weft_assume(&draft->assumptions, "every vertex is taken for a switch with one host; add "
                                         ",leaves=LIST or ,hosts=LIST to the file's name if not");
    if (graph->reversed && graph->reversed != (long)graph->edges.count)
        weft_assume(&draft->assumptions,
                    "%ld edges that reverse an earlier one are taken for the same cable",
                    graph->reversed);
}

int weft_graph_finish(weft_graph *graph, const weft_fabric_options *options, weft_fabric *draft) {
    note_guesses(graph, options, draft);
    WEFT_TRY(apply_options(graph, options));
    WEFT_SCOPED int *order = order_vertices(graph);
    WEFT_SCOPED int *nodes = WEFT_NEW(int, graph->names.count);
    long counted = 0;
    for (int i = 0; i < graph->names.count; i++) {
        int number = order[i];
        const weft_vertex *vertex = &graph->vertices.items[number];
        bool is_switch = vertex->kind == WEFT_VERTEX_SWITCH;
        nodes[number] = is_switch ? weft_draft_switch(draft, "%s", name_of(graph, number)) : -1;
        if (is_switch && vertex->hosts)
            WEFT_TRY(hang_hosts(vertex->hosts, nodes[number], &counted, draft));
    }
    WEFT_TRY(add_host_cables(graph, order, nodes, draft));
    add_switch_cables(graph, nodes, draft);
    return WEFT_OK;
}

void weft_graph_free(weft_graph *graph) {
    for (size_t i = 0; i < graph->vertices.count; i++) {
        free(graph->vertices.items[i].label);
        free(graph->vertices.items[i].hosts);
    }
    free(graph->vertices.items);
    free(graph->edges.items);
    weft_names_free(&graph->names);
    weft_names_free(&graph->arcs);
}
