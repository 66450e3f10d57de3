// A network as a plain graph, which edge lists and Graphviz's files both describe. A vertex is a
// switch unless it is marked as a host.
#pragma once

#include "base/array.h"
#include "base/names.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"

typedef struct {
    enum { WEFT_VERTEX_SWITCH, WEFT_VERTEX_HOST, WEFT_VERTEX_LEFT_OUT } kind;
    char *label; // its name in the network, or NULL for that in the graph
    char *hosts; // those to hang on it, as a number or a host list; or NULL
} weft_vertex;

typedef struct {
    int ends[2];
    double rate; // or 0
} weft_edge;

typedef struct {
    weft_names names;
    WEFT_ARRAY(weft_vertex) vertices; // beside `names`
    WEFT_ARRAY(weft_edge) edges;
    weft_names arcs; // "a b", by the vertices' numbers
    long reversed;   // arcs that were dropped
} weft_graph;

// The vertex's number. Adding one may move the others.
int weft_graph_vertex(weft_graph *graph, const char *name);

int weft_graph_add_edge(weft_graph *graph, weft_edge edge);

// Lists of arcs give each cable from both ends, so this drops one whose reverse has been added.
int weft_graph_add_arc(weft_graph *graph, weft_edge arc);

// Whether the graph or the options say where the hosts are. If not, each switch gets one.
bool weft_graph_has_hosts(const weft_graph *graph, const weft_fabric_options *options);

int weft_graph_finish(weft_graph *graph, const weft_fabric_options *options, weft_fabric *draft);
void weft_graph_free(weft_graph *graph);
