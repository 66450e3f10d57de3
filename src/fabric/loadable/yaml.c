// Reads Slurm's topology.yaml: the topology that is asked for, or the cluster's default, or else
// the first that is not flat. Reads what `scontrol show topology` prints as JSON or YAML too.
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/read/slurm.h"
#include "fabric/text.h"

enum { DEEPEST = 32 };

typedef struct {
    yaml_document_t document;
    weft_slurm_topology *topology;
} reader;

static const char *scalar(const yaml_node_t *node) {
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static yaml_node_t *member(reader *state, const yaml_node_t *mapping, const char *key) {
    if (!mapping || mapping->type != YAML_MAPPING_NODE)
        return NULL;
    for (yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        const char *name = scalar(yaml_document_get_node(&state->document, pair->key));
        if (name && !strcasecmp(name, key))
            return yaml_document_get_node(&state->document, pair->value);
    }
    return NULL;
}

// An item of a sequence, or NULL. Messages then refer to its line.
static yaml_node_t *item(reader *state, const yaml_node_t *sequence, int index) {
    if (!sequence || sequence->type != YAML_SEQUENCE_NODE ||
        index >= sequence->data.sequence.items.top - sequence->data.sequence.items.start)
        return NULL;
    yaml_node_t *node =
        yaml_document_get_node(&state->document, sequence->data.sequence.items.start[index]);
    state->topology->text->line = (int)node->start_mark.line + 1;
    return node;
}

static int read_list(reader *state, const yaml_node_t *record, const char *key, const char **list) {
    const yaml_node_t *node = member(state, record, key);
    *list = scalar(node);
    if (node && !*list)
        return weft_text_fail(state->topology->text, "%s must be one host list, such as n[1-8],n12",
                              key);
    if (*list && weft_word_among(*list, "|~|null"))
        *list = NULL;
    return WEFT_OK;
}

static int add_records(reader *state, const yaml_node_t *records, weft_slurm_kind kind,
                       const char *key) {
    const yaml_node_t *record;
    for (int i = 0; (record = item(state, records, i)); i++) {
        const char *name = scalar(member(state, record, key)), *hosts, *children;
        if (!name)
            return weft_text_fail(state->topology->text, "expected '%s: NAME'", key);
        WEFT_TRY(read_list(state, record, "nodes", &hosts));
        WEFT_TRY(read_list(state, record, "children", &children));
        WEFT_TRY(weft_slurm_add(state->topology, kind, name, hosts, children));
    }
    return WEFT_OK;
}

// Reads `{x: 4, y: 4, z: 2}`. What is absent is 0.
static int read_triple(reader *state, const yaml_node_t *record, const char *key, long triple[3]) {
    static const char *const axes[] = {"x", "y", "z"};
    for (int i = 0; i < 3; i++) {
        const char *value = scalar(member(state, member(state, record, key), axes[i]));
        if (!weft_scan_whole(value ?: "0", &triple[i]) || triple[i] > WEFT_MAX_SWITCHES)
            return weft_text_fail(state->topology->text, "%s must have whole numbers x, y and z",
                                  key);
    }
    return WEFT_OK;
}

static int read_region(reader *state, const yaml_node_t *record, weft_torus_region *region) {
    WEFT_TRY(read_triple(state, record, "anchor", region->anchor));
    WEFT_TRY(read_triple(state, record, "dims", region->sides));
    return read_list(state, record, "nodes", &region->hosts);
}

// A torus has the form of a region, and either nodes or regions of its own.
static int add_torus(reader *state, const yaml_node_t *torus) {
    WEFT_SCOPED WEFT_ARRAY(weft_torus_region) regions = {0};
    const yaml_node_t *record = torus;
    for (int i = 0; record; record = item(state, member(state, torus, "regions"), i++)) {
        WEFT_PUSH(regions, (weft_torus_region){0});
        WEFT_TRY(read_region(state, record, &regions.items[regions.count - 1]));
    }
    return weft_slurm_add_torus(state->topology, scalar(member(state, torus, "name")) ?: "torus",
                                regions.items[0].sides, regions.items, (int)regions.count);
}

enum { TREE, BLOCK, RING, TORUS, FLAT };

// A topology's kind, and its list of switches, blocks, rings or tori.
static int find_kind(reader *state, const yaml_node_t *topology, const yaml_node_t **records) {
    static const char *const keys[FLAT][2] = {
        {"tree", "switches"}, {"block", "blocks"}, {"ring", "rings"}, {"torus3d", "toruses"}};
    for (int kind = 0; kind < FLAT; kind++) {
        *records = member(state, member(state, topology, keys[kind][0]), keys[kind][1]);
        if (item(state, *records, 0))
            return kind;
    }
    return FLAT;
}

static const char *name_of(reader *state, const yaml_node_t *topology) {
    return scalar(member(state, topology, "topology")) ?: "";
}

static const yaml_node_t *choose_topology(reader *state, const char *wanted) {
    const yaml_node_t *root = yaml_document_get_root_node(&state->document), *node, *first = NULL;
    int count = 0;
    for (; (node = item(state, root, count)); count++) {
        const char *flag = scalar(member(state, node, "cluster_default"));
        if (find_kind(state, node, &(const yaml_node_t *){NULL}) == FLAT)
            continue;
        if (wanted ? !strcmp(name_of(state, node), wanted)
                   : flag && weft_word_among(flag, "true|yes|on"))
            return node;
        first = first ?: node;
    }
    if (first && count > 1)
        weft_assume(&state->topology->draft->assumptions,
                    "the topology '%.60s' is used, as no default one has switches; add "
                    ",topology=NAME to the file's name for another",
                    name_of(state, first));
    return wanted ? NULL : first;
}

static int add_topology(reader *state, const char *wanted) {
    const yaml_node_t *chosen = choose_topology(state, wanted), *records, *node;
    switch (find_kind(state, chosen, &records)) {
    case TREE:
        return add_records(state, records, WEFT_SLURM_SWITCH, "switch");
    case RING:
        return add_records(state, records, WEFT_SLURM_RING, "ring");
    case TORUS:
        for (int i = 0; (node = item(state, records, i)); i++)
            WEFT_TRY(add_torus(state, node));
        return WEFT_OK;
    case BLOCK: {
        const yaml_node_t *sizes = member(state, member(state, chosen, "block"), "block_sizes");
        for (int i = 0; (node = item(state, sizes, i)); i++)
            WEFT_TRY(weft_slurm_add_block_size(state->topology, scalar(node) ?: ""));
        return add_records(state, records, WEFT_SLURM_BLOCK, "block");
    }
    default:
        return weft_text_fail(
            state->topology->text,
            "expected a list of topologies with a tree, block, ring or torus3d%s%.60s"
            "; a flat one names neither switches nor nodes",
            wanted ? " named " : "", wanted ?: "");
    }
}

// scontrol lists under a switch all the hosts below it, and calls its children `switches`.
static int add_shown_record(reader *state, const yaml_node_t *record, weft_slurm_kind kind) {
    const char *name = scalar(member(state, record, "name")), *hosts, *children;
    if (!name)
        return weft_text_fail(state->topology->text, "expected 'name: NAME'");
    WEFT_TRY(read_list(state, record, "nodes", &hosts));
    WEFT_TRY(read_list(state, record, "switches", &children));
    return weft_slurm_add(state->topology, kind, name, children ? NULL : hosts, children);
}

// The aggregates follow the blocks, from the smallest up, and give the larger block sizes.
static int add_shown_block(reader *state, const yaml_node_t *record) {
    const weft_ints *sizes = &state->topology->block_sizes;
    const char *size = scalar(member(state, record, "block_size")) ?: "";
    bool aggregated = weft_word_among(scalar(member(state, record, "aggregated")) ?: "", "true");
    long value = 0;
    bool has_size = weft_scan_whole(size, &value) && value > 0;
    bool is_new = !sizes->count || (aggregated && value != sizes->items[sizes->count - 1]);
    if (has_size && is_new)
        WEFT_TRY(weft_slurm_add_block_size(state->topology, size));
    return aggregated ? WEFT_OK : add_shown_record(state, record, WEFT_SLURM_BLOCK);
}

static int add_shown_topology(reader *state, const yaml_node_t *shown) {
    const yaml_node_t *record;
    for (int i = 0; (record = item(state, member(state, shown, "tree"), i)); i++)
        WEFT_TRY(add_shown_record(state, record, WEFT_SLURM_SWITCH));
    for (int i = 0; (record = item(state, member(state, shown, "block"), i)); i++)
        WEFT_TRY(add_shown_block(state, record));
    for (int i = 0; (record = item(state, member(state, shown, "ring"), i)); i++)
        WEFT_TRY(add_shown_record(state, record, WEFT_SLURM_RING));
    for (int i = 0; (record = item(state, member(state, shown, "torus3d"), i)); i++)
        WEFT_TRY(add_torus(state, record));
    if (!state->topology->draft->nodes)
        return weft_text_fail(state->topology->text,
                              "this topology is flat, and names neither switches nor nodes");
    return WEFT_OK;
}

static int add_document(reader *state, const char *wanted) {
    const yaml_node_t *root = yaml_document_get_root_node(&state->document);
    const yaml_node_t *shown = member(state, root, "topology");
    if (!shown || shown->type != YAML_MAPPING_NODE)
        return add_topology(state, wanted);
    if (wanted)
        return weft_text_fail(state->topology->text, "this is one topology; leave out topology=");
    return add_shown_topology(state, shown);
}

static void start_parser(yaml_parser_t *parser, const weft_text *text) {
    if (!yaml_parser_initialize(parser))
        weft_panic("out of memory");
    yaml_parser_set_input_string(parser, (const unsigned char *)text->rest, strlen(text->rest));
}

// libyaml takes time in the square of the depth, so look at that before loading.
static int check_depth(weft_text *text) {
    yaml_parser_t parser;
    yaml_event_t event;
    int depth = 0;
    start_parser(&parser, text);
    while (depth <= DEEPEST && yaml_parser_parse(&parser, &event) && event.type != YAML_NO_EVENT) {
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        text->line = (int)event.start_mark.line + 1;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return depth > DEEPEST ? weft_text_fail(text, "nested more than %d deep", DEEPEST) : WEFT_OK;
}

static int read_yaml(weft_text *text, const weft_fabric_options *options, weft_fabric *draft) {
    WEFT_TRY(check_depth(text));
    WEFT_FREED_BY(weft_slurm_free) weft_slurm_topology topology = {.text = text, .draft = draft};
    WEFT_FREED_BY(yaml_parser_delete) yaml_parser_t parser = {0};
    reader state = {.topology = &topology};
    draft->format = "topology.yaml";
    text->line = 1;
    start_parser(&parser, text);
    if (!yaml_parser_load(&parser, &state.document)) {
        text->line = (int)parser.problem_mark.line + 1;
        return weft_text_fail(text, "bad YAML: %s", parser.problem);
    }
    int failure = add_document(&state, options->topology);
    yaml_document_delete(&state.document);
    return failure ? failure : weft_slurm_finish(&topology);
}

weft_draft_reader *const weft_yaml_reader = read_yaml;
