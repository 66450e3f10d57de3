// A type as a sequence of 64-bit words: the number of nodes, the nodes with children before their
// parents, then the type's own fields. Nodes are named by their place, from 1, and a run by 0.
// Decoding goes through the usual constructors, so bounds are computed afresh and never believed.
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/layout.h"
#include "datatype/sketch.h"
#include "datatype/type.h"

// A node is its flags, count, stride, block and body, then for each piece what the flags name.
enum { HAS_OFFSETS = 1, HAS_SIZES = 2, HAS_PARTS = 4, HAS_ALL = 7 };

typedef WEFT_ARRAY(weft_layout *) node_list;
typedef WEFT_ARRAY(int64_t) word_list;

static void collect(node_list *nodes, weft_layout *node) {
    if (!node || node->number)
        return;
    WEFT_PUSH(*nodes, node);
    node->number = -1;
}

static int by_depth(const void *a, const void *b) {
    int64_t first = (*(weft_layout *const *)a)->depth, second = (*(weft_layout *const *)b)->depth;
    return (first > second) - (first < second);
}

static int64_t number_of(const weft_layout *node) {
    return node ? node->number : 0;
}

static void write_node(word_list *words, const weft_layout *node) {
    int flags = (node->offsets ? HAS_OFFSETS : 0) | (node->starts ? HAS_SIZES : 0) |
                (node->parts ? HAS_PARTS : 0);
    int64_t head[] = {flags, node->count, node->stride, node->block, number_of(node->body)};
    WEFT_EXTEND(*words, head, WEFT_COUNT(head));
    for (int64_t i = 0; flags && i < node->count; i++) {
        weft_piece piece = weft_layout_piece(node, i);
        if (node->offsets)
            WEFT_PUSH(*words, piece.offset);
        if (node->starts)
            WEFT_PUSH(*words, piece.size);
        if (node->parts)
            WEFT_PUSH(*words, number_of(piece.layout));
    }
}

void *weft_type_encode(const weft_type *type, size_t *bytes) {
    node_list nodes = {0};
    collect(&nodes, type->layout);
    for (size_t i = 0; i < nodes.count; i++) {
        const weft_layout *node = nodes.items[i];
        collect(&nodes, node->body);
        for (int64_t j = 0; node->parts && j < node->count; j++)
            collect(&nodes, node->parts[j]);
    }
    if (nodes.count)
        qsort(nodes.items, nodes.count, sizeof *nodes.items, by_depth);

    word_list words = {0};
    WEFT_PUSH(words, nodes.count);
    for (size_t i = 0; i < nodes.count; i++) {
        nodes.items[i]->number = i + 1;
        write_node(&words, nodes.items[i]);
    }
    int basic = type->basic ? weft_type_index(type->basic) : 0;
    int64_t own[] = {type->first, type->size,   number_of(type->layout),
                     type->lb,    type->extent, basic};
    WEFT_EXTEND(words, own, WEFT_COUNT(own));
    for (size_t i = 0; i < nodes.count; i++)
        nodes.items[i]->number = 0;
    free(nodes.items);
    *bytes = words.count * sizeof *words.items;
    return words.items;
}

// Any damage fails the sketch.
struct reader {
    const char *next, *end;
    WEFT_ARRAY(weft_piece) nodes; // read so far
    weft_sketch sketch;
};

static int64_t read_word(struct reader *reader) {
    int64_t word = 0;
    reader->sketch.failed |= (size_t)(reader->end - reader->next) < sizeof word;
    if (reader->sketch.failed)
        return 0;
    memcpy(&word, reader->next, sizeof word);
    reader->next += sizeof word;
    return word;
}

static weft_piece resolve(struct reader *reader, int64_t size, uint64_t number) {
    if (number == 0 && size >= 0)
        return (weft_piece){0, size, NULL};
    if (number - 1 < reader->nodes.count && reader->nodes.items[number - 1].size == size)
        return reader->nodes.items[number - 1];
    reader->sketch.failed = true;
    return (weft_piece){0};
}

static weft_piece read_node(struct reader *reader) {
    weft_sketch *sketch = &reader->sketch;
    int64_t flags = read_word(reader);
    int64_t count = read_word(reader);
    int64_t stride = read_word(reader);
    int64_t block = read_word(reader);
    int64_t body = read_word(reader);
    sketch->failed |= flags < 0 || flags > HAS_ALL || count < 2;
    if (!flags && !sketch->failed)
        return weft_sketch_repeat(sketch, resolve(reader, block, body), count, stride);
    for (int64_t i = 0; i < count && !sketch->failed; i++) {
        weft_wide offset = flags & HAS_OFFSETS ? read_word(reader) : (weft_wide)i * stride;
        int64_t size = flags & HAS_SIZES ? read_word(reader) : block;
        int64_t number = flags & HAS_PARTS ? read_word(reader) : body;
        sketch->failed |= size <= 0 || (i == 0 && offset != 0);
        weft_sketch_append(sketch, offset, resolve(reader, size, number));
    }
    return weft_sketch_join(sketch);
}

int weft_type_decode(const void *encoded, size_t bytes, weft_type **made) {
    struct reader reader = {.next = encoded, .end = weft_address(encoded, bytes)};
    weft_sketch *sketch = &reader.sketch;
    weft_sketch_open(sketch);
    for (uint64_t count = read_word(&reader); count && !sketch->failed; count--)
        WEFT_PUSH(reader.nodes, read_node(&reader));
    int64_t first = read_word(&reader);
    int64_t size = read_word(&reader);
    weft_piece whole = resolve(&reader, size, read_word(&reader));
    free(reader.nodes.items);
    whole.offset = first;
    sketch->lb.value = read_word(&reader);
    sketch->ub.value = sketch->lb.value + read_word(&reader);
    uint64_t index = read_word(&reader);
    const weft_type *basic = index < WEFT_TYPE_COUNT ? weft_types[index].basic : NULL;
    bool basic_suits = index == 0 || (basic && size % basic->size == 0);
    sketch->failed |= reader.next != reader.end || !basic_suits;
    sketch->type->basic = basic;
    sketch->type->committed = true;
    if (weft_sketch_finish(sketch, whole, made))
        return weft_fail(WEFT_ERR_TYPE, "the encoding of a datatype is damaged");
    return WEFT_OK;
}
