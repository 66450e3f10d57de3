// A type as a sequence of 64-bit words: the number of nodes, the nodes with children before their
// parents, then the type's own fields. Nodes are named by their place, from 1, and a run by 0.
// Decoding goes through the usual constructors, so bounds are computed afresh and never believed.
#include "base/array.h"
#include "datatype/format.h"
#include "datatype/layout.h"

// A node is its flags, count, stride, block and body, then for each piece what the flags name.
enum { HAS_OFFSETS = 1, HAS_SIZES = 2, HAS_PARTS = 4, HAS_ALL = 7, NODE_WORDS = 5 };
enum { TYPE_WORDS = 6 };

static int flags_of(const weft_layout *node) {
    return (node->offsets ? HAS_OFFSETS : 0) | (node->starts ? HAS_SIZES : 0) |
           (node->parts ? HAS_PARTS : 0);
}

typedef WEFT_ARRAY(weft_layout *) node_list;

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

static int64_t *write_node(int64_t *word, const weft_layout *node) {
    *word++ = flags_of(node);
    *word++ = node->count;
    *word++ = node->stride;
    *word++ = node->block;
    *word++ = number_of(node->body);
    for (int64_t i = 0; flags_of(node) && i < node->count; i++) {
        weft_piece piece = weft_layout_piece(node, i);
        if (node->offsets)
            *word++ = piece.offset;
        if (node->starts)
            *word++ = piece.size;
        if (node->parts)
            *word++ = number_of(piece.layout);
    }
    return word;
}

void *weft_type_encode(const weft_type *type, size_t *bytes) {
    node_list nodes = {0};
    size_t words = 1 + TYPE_WORDS;
    collect(&nodes, type->layout);
    for (size_t i = 0; i < nodes.count; i++) {
        const weft_layout *node = nodes.items[i];
        words += NODE_WORDS + node->count * __builtin_popcount(flags_of(node));
        collect(&nodes, node->body);
        for (int64_t j = 0; node->parts && j < node->count; j++)
            collect(&nodes, node->parts[j]);
    }
    if (nodes.count)
        qsort(nodes.items, nodes.count, sizeof *nodes.items, by_depth);

    *bytes = words * sizeof(int64_t);
    int64_t *encoded = weft_alloc(*bytes), *word = encoded;
    *word++ = nodes.count;
    for (size_t i = 0; i < nodes.count; i++) {
        nodes.items[i]->number = i + 1;
        word = write_node(word, nodes.items[i]);
    }
    *word++ = type->first;
    *word++ = type->size;
    *word++ = number_of(type->layout);
    *word++ = type->lb;
    *word++ = type->extent;
    *word = type->basic ? weft_type_index(type->basic) : 0;
    for (size_t i = 0; i < nodes.count; i++)
        nodes.items[i]->number = 0;
    free(nodes.items);
    return encoded;
}

struct reader {
    const char *next;
    int64_t words; // that are left
    weft_piece *nodes;
    int64_t count; // of nodes read so far
};

// The caller has made sure that there is one.
static int64_t read_word(struct reader *reader) {
    int64_t word;
    memcpy(&word, reader->next, sizeof word);
    reader->next += sizeof word;
    reader->words--;
    return word;
}

static bool resolve(const struct reader *reader, int64_t offset, int64_t size, int64_t number,
                    weft_piece *piece) {
    if (size < 0 || number < 0 || number > reader->count)
        return false;
    *piece = (weft_piece){offset, size, number ? reader->nodes[number - 1].layout : NULL};
    return !number || reader->nodes[number - 1].size == size;
}

static bool read_node(struct reader *reader, weft_piece *made) {
    if (reader->words < NODE_WORDS)
        return false;
    int64_t flags = read_word(reader), count = read_word(reader), stride = read_word(reader);
    int64_t block = read_word(reader), body = read_word(reader);
    if (flags < 0 || flags > HAS_ALL || count < 2)
        return false;
    if (!flags) {
        weft_piece piece;
        return resolve(reader, 0, block, body, &piece) &&
               weft_piece_repeat(piece, count, stride, made) == WEFT_OK;
    }
    if (count > reader->words / __builtin_popcount(flags))
        return false;
    weft_piece *pieces = weft_resize(NULL, count, sizeof *pieces);
    bool valid = true;
    for (int64_t i = 0; i < count && valid; i++) {
        weft_wide offset = flags & HAS_OFFSETS ? read_word(reader) : (weft_wide)i * stride;
        int64_t size = flags & HAS_SIZES ? read_word(reader) : block;
        int64_t number = flags & HAS_PARTS ? read_word(reader) : body;
        valid = weft_fits(offset) && size > 0 && (i > 0 || offset == 0) &&
                resolve(reader, offset, size, number, &pieces[i]);
    }
    valid = valid && weft_piece_join(pieces, count, made) == WEFT_OK;
    free(pieces);
    return valid;
}

static bool read_type(struct reader *reader, weft_type **made) {
    if (reader->words != TYPE_WORDS)
        return false;
    int64_t first = read_word(reader), size = read_word(reader), root = read_word(reader);
    int64_t lb = read_word(reader), extent = read_word(reader), basic = read_word(reader);
    weft_piece piece;
    if (!resolve(reader, first, size, root, &piece) || basic < 0 || basic >= WEFT_TYPE_COUNT)
        return false;
    if (basic && (!weft_types[basic].basic || size % weft_types[basic].size))
        return false;
    weft_layout_hold(piece.layout);
    if (weft_type_of_piece(piece, lb, (weft_wide)lb + extent, made) != WEFT_OK)
        return false;
    (*made)->basic = weft_types[basic].basic;
    (*made)->committed = true;
    return true;
}

int weft_type_decode(const void *encoded, size_t bytes, weft_type **made) {
    struct reader reader = {.next = encoded, .words = bytes / sizeof(int64_t)};
    int64_t count = reader.words && bytes % sizeof(int64_t) == 0 ? read_word(&reader) : -1;
    bool valid = count >= 0 && count <= reader.words / NODE_WORDS;
    reader.nodes = weft_alloc_zero(valid ? count : 0, sizeof *reader.nodes);
    for (; valid && reader.count < count; reader.count++)
        valid = read_node(&reader, &reader.nodes[reader.count]);
    valid = valid && read_type(&reader, made);
    for (int64_t i = 0; i < reader.count; i++)
        weft_layout_release(reader.nodes[i].layout);
    free(reader.nodes);
    return valid ? WEFT_OK : weft_fail(WEFT_ERR_TYPE, "the encoding of a datatype is damaged");
}
