// Reads a graph in Graphviz's DOT language. An edge is a cable, and in a digraph two opposite edges
// are one. A vertex is a host if an attribute says so; failing any such, hosts are guessed.

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/order.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/read/graph.h"
#include "fabric/text.h"

enum { END = 0, NAME = 256, EDGE, DEEPEST = 64 }; // other tokens are their characters

// The attributes that matter here.
typedef struct {
    enum { UNSAID, SWITCH, HOST, MANAGEMENT } role;
    double rate;
    bool invisible; // such an edge only steers the drawing
} attributes;

typedef WEFT_ARRAY(weft_edge) edges;

typedef struct {
    attributes node, edge;
} defaults;

typedef struct {
    weft_text *text;
    weft_fabric *draft;
    weft_graph graph;
    int token;
    weft_chars name; // of a NAME
    bool quoted;
    bool directed, strict;
    bool own;   // `weft fabric --dot` wrote it, so labels are names and shapes are roles
    bool roles; // some vertex has one
} parser;

static void skip(weft_text *text, size_t length) {
    for (; length; length--)
        text->line += *text->rest++ == '\n';
}

static void skip_blanks_and_comments(weft_text *text) {
    for (;;) {
        skip(text, strspn(text->rest, " \t\r\n"));
        if (*text->rest == '#' || !strncmp(text->rest, "//", 2)) {
            skip(text, strcspn(text->rest, "\r\n"));
        } else if (!strncmp(text->rest, "/*", 2)) {
            const char *end = strstr(text->rest + 2, "*/");
            skip(text, end ? (size_t)(end + 2 - text->rest) : strlen(text->rest));
        } else {
            return;
        }
    }
}

// Quoted strings may be joined by plus signs.
static void read_string(parser *in) {
    weft_text *text = in->text;
    while (*text->rest == '"') {
        for (skip(text, 1); *text->rest && *text->rest != '"'; skip(text, 1)) {
            if (*text->rest == '\\' && text->rest[1] && strchr("\"\\\n", text->rest[1]))
                skip(text, 1);
            if (*text->rest != '\n')
                WEFT_PUSH(in->name, *text->rest);
        }
        skip(text, *text->rest == '"');
        skip_blanks_and_comments(text);
        if (*text->rest != '+')
            return;
        skip(text, 1);
        skip_blanks_and_comments(text);
    }
}

static size_t html_length(const char *text) {
    size_t length = 1;
    for (int depth = 1; depth && text[length]; length++)
        depth += (text[length] == '<') - (text[length] == '>');
    return length;
}

static bool is_edge_mark(const char *text) {
    return text[0] == '-' && (text[1] == '-' || text[1] == '>');
}

// People leave names such as leaf-1 unquoted, though Graphviz would split them.
static size_t word_length(const char *text) {
    size_t length = 0;
    for (unsigned char letter; (letter = text[length]) && !is_edge_mark(text + length); length++) {
        if (!isalnum(letter) && letter < 0x80 && !strchr("_.-", letter))
            break;
    }
    return length;
}

static void advance(parser *in) {
    weft_text *text = in->text;
    skip_blanks_and_comments(text);
    size_t length = *text->rest == '<' ? html_length(text->rest) : word_length(text->rest);
    in->name.count = 0;
    in->quoted = *text->rest == '"';
    in->token = NAME;
    if (in->quoted) {
        read_string(in);
    } else if (length) {
        WEFT_EXTEND(in->name, text->rest, length);
        skip(text, length);
    } else {
        in->token = is_edge_mark(text->rest) ? EDGE : *text->rest;
        skip(text, in->token == EDGE ? 2 : in->token != END);
    }
    WEFT_PUSH(in->name, 0);
}

static bool take(parser *in, int token) {
    if (in->token != token)
        return false;
    advance(in);
    return true;
}

static bool take_keyword(parser *in, const char *keyword) {
    return !in->quoted && weft_word_among(in->name.items, keyword) && take(in, NAME);
}

static int expect(parser *in, int token, const char *what) {
    return take(in, token) ? WEFT_OK : weft_text_fail(in->text, "expected %s in this graph", what);
}

static void note_role(const parser *in, const char *key, const char *value, attributes *found) {
    if (weft_word_among(key, "function|type|role|kind|class")) {
        if (weft_has_word(value, "oob|fake"))
            found->role = MANAGEMENT;
        else if (weft_has_word(value, "switch|leaf|spine|router|core|tor"))
            found->role = SWITCH;
        else if (weft_has_word(value, "host|server|compute|node|hca|ca|endpoint|terminal"))
            found->role = HOST;
    } else if (in->own && !strcmp(key, "shape")) {
        found->role = strcmp(value, "box") ? HOST : SWITCH;
    } else if (in->own && !strcmp(key, "style")) {
        found->role = MANAGEMENT;
    }
}

static void note_speed(const parser *in, const char *key, const char *value, attributes *found) {
    bool is_speed = weft_word_among(key, "speed|bandwidth|bw|capacity|rate");
    if (!is_speed && (found->rate > 0 || !weft_word_among(key, "label|tooltip")))
        return;
    WEFT_SCOPED char *in_bits = weft_format("%sbit", value); // as in 100G
    bool ends_in_g = *value && value[strlen(value) - 1] == 'G';
    if (weft_parse_bandwidth(ends_in_g ? in_bits : value, &found->rate) && is_speed)
        weft_assume(&in->draft->assumptions, "%s=%.40s is ignored, as a speed needs its unit", key,
                    value);
}

// `vertex` is the one that they belong to, or -1.
static int read_attributes(parser *in, int vertex, attributes *found) {
    while (take(in, '[')) {
        while (!take(in, ']')) {
            WEFT_SCOPED char *key = weft_copy_text(in->name.items);
            WEFT_TRY(expect(in, NAME, "an attribute or ']'"));
            if (take(in, '=')) {
                const char *value = in->name.items;
                note_role(in, key, value, found);
                note_speed(in, key, value, found);
                if (!strcmp(key, "style"))
                    found->invisible = weft_has_word(value, "invis|invisible");
                weft_vertex *owner = vertex < 0 ? NULL : &in->graph.vertices.items[vertex];
                if (owner && in->own && !owner->label && !strcmp(key, "label"))
                    owner->label = weft_copy_text(value);
                if (owner && !owner->hosts && !strcmp(key, "hosts"))
                    owner->hosts = weft_copy_text(value);
                WEFT_TRY(expect(in, NAME, "an attribute's value"));
            }
            if (!take(in, ','))
                take(in, ';');
        }
    }
    return WEFT_OK;
}

static void give_role(parser *in, int number, attributes given) {
    weft_vertex *vertex = &in->graph.vertices.items[number];
    if (given.role == UNSAID)
        return;
    in->roles = true;
    vertex->kind = given.role == HOST ? WEFT_VERTEX_HOST : WEFT_VERTEX_SWITCH;
    if (given.role == MANAGEMENT) {
        vertex->kind = WEFT_VERTEX_LEFT_OUT;
        weft_assume(&in->draft->assumptions, "%.60s is left out, as it carries no job's traffic",
                    vertex->label ?: in->graph.names.items[number]);
    }
}

static int read_block(parser *in, defaults inherited, int depth, weft_ints *members);

// Appends a vertex, several with commas between them, or all those of a subgraph. An assignment
// such as `rankdir=LR` appends none.
static int read_vertices(parser *in, const defaults *given, int depth, weft_ints *vertices) {
    if (take_keyword(in, "subgraph"))
        take(in, NAME);
    if (in->token == '{')
        return read_block(in, *given, depth + 1, vertices);
    do {
        WEFT_SCOPED char *name = weft_copy_text(in->name.items);
        WEFT_TRY(expect(in, NAME, "a vertex or '}'"));
        if (take(in, '='))
            return expect(in, NAME, "a value");
        int known = in->graph.names.count, vertex = weft_graph_vertex(&in->graph, name);
        if (vertex == known)
            give_role(in, vertex, given->node);
        WEFT_PUSH(*vertices, vertex);
        while (take(in, ':'))
            WEFT_TRY(expect(in, NAME, "a port"));
    } while (take(in, ',') && in->token == NAME);
    return WEFT_OK;
}

static int add_edge(parser *in, weft_edge edge) {
    int from = edge.ends[0], to = edge.ends[1];
    if (in->strict) { // which has no parallel edges
        char pair[32];
        snprintf(pair, sizeof pair, "%d %d", WEFT_MIN(from, to), WEFT_MAX(from, to));
        int known = in->graph.arcs.count;
        if (weft_names_add(&in->graph.arcs, pair) < known)
            return WEFT_OK;
    }
    return in->directed && !in->strict ? weft_graph_add_arc(&in->graph, edge)
                                       : weft_graph_add_edge(&in->graph, edge);
}

// Joins each of the members from `first` up to `middle` to each of those after them.
static int join_members(parser *in, const weft_ints *members, size_t first, size_t middle,
                        edges *joined) {
    double more = (double)(middle - first) * (double)(members->count - middle);
    WEFT_TRY(weft_check_size(0, 0, more + (double)(joined->count + in->graph.edges.count)));
    for (size_t from = first; from < middle; from++) {
        for (size_t to = middle; to < members->count; to++)
            WEFT_PUSH(*joined, (weft_edge){.ends = {members->items[from], members->items[to]}});
    }
    return WEFT_OK;
}

static int read_statement(parser *in, defaults *given, int depth, weft_ints *members) {
    if (take_keyword(in, "node"))
        return read_attributes(in, -1, &given->node);
    if (take_keyword(in, "edge"))
        return read_attributes(in, -1, &given->edge);
    if (take_keyword(in, "graph"))
        return read_attributes(in, -1, &(attributes){0});
    size_t first = members->count;
    WEFT_TRY(read_vertices(in, given, depth, members));
    if (in->token != EDGE) {
        attributes found = {0};
        WEFT_TRY(
            read_attributes(in, members->count == first + 1 ? members->items[first] : -1, &found));
        for (size_t i = first; i < members->count; i++)
            give_role(in, members->items[i], found);
        return WEFT_OK;
    }
    WEFT_SCOPED edges joined = {0};
    for (size_t middle; take(in, EDGE); first = middle) {
        middle = members->count;
        WEFT_TRY(read_vertices(in, given, depth, members));
        WEFT_TEXT_TRY(in->text, join_members(in, members, first, middle, &joined));
    }
    attributes found = {.invisible = given->edge.invisible};
    WEFT_TRY(read_attributes(in, -1, &found));
    if (found.invisible) {
        weft_assume(&in->draft->assumptions, "invisible edges are not taken for cables");
        return WEFT_OK;
    }
    for (size_t i = 0; i < joined.count; i++) {
        joined.items[i].rate = found.rate ?: given->edge.rate;
        WEFT_TEXT_TRY(in->text, add_edge(in, joined.items[i]));
    }
    return WEFT_OK;
}

// Appends each vertex that the block mentions, once.
static int read_block(parser *in, defaults inherited, int depth, weft_ints *members) {
    if (depth > DEEPEST)
        return weft_text_fail(in->text, "nested more than %d deep", DEEPEST);
    WEFT_TRY(expect(in, '{', "'{'"));
    WEFT_SCOPED weft_ints mentioned = {0};
    while (!take(in, '}')) {
        if (!take(in, ';'))
            WEFT_TRY(read_statement(in, &inherited, depth, &mentioned));
    }
    if (mentioned.count)
        qsort(mentioned.items, mentioned.count, sizeof(int), weft_compare_ints);
    for (size_t i = 0; i < mentioned.count; i++) {
        if (!i || mentioned.items[i] != mentioned.items[i - 1])
            WEFT_PUSH(*members, mentioned.items[i]);
    }
    return WEFT_OK;
}

static size_t stem_length(const char *name) {
    return strcspn(name, "0123456789");
}

// A vertex with one cable is taken for a host if it has a numbered name that is unlike its peer's,
// and unlike a switch's.
static void guess_hosts(parser *in) {
    static const char switch_words[] = "s|l|r|sw|switch|leaf|spine|tor|edge|router|core|agg";
    weft_graph *graph = &in->graph;
    WEFT_SCOPED int *cables = WEFT_NEW(int, graph->names.count);
    int hosts = 0;
    for (size_t end = 0; end < 2 * graph->edges.count; end++)
        cables[graph->edges.items[end / 2].ends[end % 2]]++;
    for (size_t end = 0; end < 2 * graph->edges.count; end++) {
        const int *ends = graph->edges.items[end / 2].ends;
        int vertex = ends[end % 2], peer = ends[1 - end % 2];
        const char *name = graph->names.items[vertex], *other = graph->names.items[peer];
        size_t stem = stem_length(name);
        bool like_peer = stem == stem_length(other) && !strncmp(name, other, stem);
        WEFT_SCOPED char *start = weft_format("%.*s", (int)stem, name);
        if (cables[vertex] == 1 && cables[peer] > 1 && name[stem] && !like_peer &&
            !weft_has_word(start, switch_words)) {
            graph->vertices.items[vertex].kind = WEFT_VERTEX_HOST;
            hosts++;
        }
    }
    if (hosts)
        weft_assume(&in->draft->assumptions,
                    "%d vertices with one cable are taken for the hosts; add ,hosts=LIST to the "
                    "file's name if they are not",
                    hosts);
}

// Reads up to the opening brace, and says whether that is there.
static bool read_header(parser *in) {
    in->text->line = 1;
    advance(in);
    in->strict = take_keyword(in, "strict");
    in->directed = take_keyword(in, "digraph");
    if (!in->directed && !take_keyword(in, "graph"))
        return false;
    in->own = !strcmp(in->name.items, "fabric") && strstr(in->text->rest, "overlap=false");
    take(in, NAME);
    return in->token == '{';
}

bool weft_is_dot(const weft_text *text) {
    parser in = {.text = &(weft_text){.rest = text->rest}};
    bool found = read_header(&in);
    free(in.name.items);
    return found;
}

static int read_graph(parser *in, const weft_fabric_options *options) {
    WEFT_SCOPED weft_ints members = {0};
    read_header(in);
    WEFT_TRY(read_block(in, (defaults){0}, 0, &members));
    if (in->token != END && in->token != ';')
        return weft_text_fail(in->text, "something follows the graph");
    if (!weft_graph_has_hosts(&in->graph, options) && !in->roles)
        guess_hosts(in);
    if (weft_graph_finish(&in->graph, options, in->draft))
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", in->text->name, weft_error_text());
    return WEFT_OK;
}

int weft_read_dot(weft_text *text, const weft_fabric_options *options, weft_fabric *draft) {
    parser in = {.text = text, .draft = draft};
    draft->format = "dot";
    int failure = read_graph(&in, options);
    weft_graph_free(&in.graph);
    free(in.name.items);
    return failure;
}
