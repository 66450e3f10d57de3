// Turns what Slurm prints under --yaml into what it would under --json, with strings for numbers.

#include <jansson.h>
#include <string.h>
#include <yaml.h>

#include "base/base.h"
#include "base/error.h"
#include "fabric/text.h"
#include "flow/files/listing.h"

enum { DEEPEST = 32 };

typedef struct {
    yaml_parser_t parser;
    const char *problem;
} reader;

static json_t *read_value(reader *in, int depth);

static json_t *read_sequence(reader *in, int depth) {
    json_t *array = json_array();
    for (json_t *item; (item = read_value(in, depth + 1));)
        json_array_append_new(array, item);
    return array;
}

static json_t *read_mapping(reader *in, int depth) {
    json_t *object = json_object();
    for (json_t *key; (key = read_value(in, depth + 1)); json_decref(key))
        json_object_set_new(object, json_string_value(key) ?: "", read_value(in, depth + 1));
    return object;
}

// NULL at the end of a sequence, mapping or document, and from the first problem on.
static json_t *read_value(reader *in, int depth) {
    WEFT_FREED_BY(yaml_event_delete) yaml_event_t event = {0};
    if (depth > DEEPEST)
        in->problem = "nested too deep";
    if (!in->problem && !yaml_parser_parse(&in->parser, &event))
        in->problem = in->parser.problem;
    switch (event.type) {
    case YAML_STREAM_START_EVENT:
    case YAML_DOCUMENT_START_EVENT:
        return read_value(in, depth);
    case YAML_SEQUENCE_START_EVENT:
        return read_sequence(in, depth);
    case YAML_MAPPING_START_EVENT:
        return read_mapping(in, depth);
    case YAML_SCALAR_EVENT:
        return json_string((const char *)event.data.scalar.value) ?: json_null();
    case YAML_ALIAS_EVENT:
        in->problem = "Slurm prints no aliases";
        return NULL;
    default:
        return NULL;
    }
}

int weft_listing_load_yaml(weft_text *text, json_t **root) {
    reader in = {0};
    if (!yaml_parser_initialize(&in.parser))
        weft_panic("out of memory");
    yaml_parser_set_input_string(&in.parser, (const unsigned char *)text->rest, strlen(text->rest));
    *root = read_value(&in, 0);
    text->line = in.problem ? (int)in.parser.mark.line + 1 : 1;
    yaml_parser_delete(&in.parser);
    return in.problem ? weft_text_fail(text, "bad YAML: %s", in.problem) : WEFT_OK;
}
