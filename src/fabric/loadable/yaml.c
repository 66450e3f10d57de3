// Reads Slurm's topology.yaml: the cluster's default topology, or else the first.
#include <yaml.h>

#include "fabric/slurm.h"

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

static const yaml_node_t *choose_topology(reader *state) {
    const yaml_node_t *root = yaml_document_get_root_node(&state->document), *node;
    for (int i = 0; (node = item(state, root, i)); i++) {
        const char *flag = scalar(member(state, node, "cluster_default"));
        if (flag && weft_word_among(flag, "true|yes|on"))
            return node;
    }
    return item(state, root, 0);
}

static int add_topology(reader *state) {
    const yaml_node_t *chosen = choose_topology(state), *size;
    const yaml_node_t *tree = member(state, chosen, "tree"), *ring = member(state, chosen, "ring");
    const yaml_node_t *block = member(state, chosen, "block");
    if (tree)
        return add_records(state, member(state, tree, "switches"), WEFT_SLURM_SWITCH, "switch");
    if (ring)
        return add_records(state, member(state, ring, "rings"), WEFT_SLURM_RING, "ring");
    if (!block)
        return weft_text_fail(
            state->topology->text,
            "expected a list of topologies whose default is a tree, block or ring");
    for (int i = 0; (size = item(state, member(state, block, "block_sizes"), i)); i++)
        WEFT_TRY(weft_slurm_add_block_size(state->topology, scalar(size) ? scalar(size) : ""));
    return add_records(state, member(state, block, "blocks"), WEFT_SLURM_BLOCK, "block");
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

static int read_yaml(weft_text *text, weft_fabric *draft) {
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
    int failure = add_topology(&state);
    yaml_document_delete(&state.document);
    return failure ? failure : weft_slurm_finish(&topology);
}

weft_draft_reader *const weft_yaml_reader = read_yaml;
