// Random nested types, each checked against its type map written out in full.
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "check.h"
#include "datatype/op.h"
#include "datatype/type.h"

enum { MOST_ENTRIES = 3000, ROUNDS = 600, GUARD = 0xee };

struct entry {
    int64_t offset;
    int size;
};

struct model {
    weft_type *type;
    int count, alignment;
    struct entry *entries;
    bool marked; // the bounds were set by hand, at some level
    int64_t lb, ub;
};

static uint64_t seed = 1;

static int64_t between(int64_t low, int64_t high) {
    return low + (int64_t)random_below(&seed, high - low + 1);
}

static struct model new_model(void) {
    return (struct model){.alignment = 1, .entries = calloc(MOST_ENTRIES, sizeof(struct entry))};
}

static void free_model(struct model *model) {
    weft_type_release(model->type);
    free(model->entries);
}

static struct model random_basic(void) {
    static const struct {
        int index, alignment, extent, count;
        struct entry entries[2];
    } basics[] = {
        {WEFT_CHAR, 1, 1, 1, {{0, 1}}},
        {WEFT_SHORT, 2, 2, 1, {{0, 2}}},
        {WEFT_INT, 4, 4, 1, {{0, 4}}},
        {WEFT_DOUBLE, 8, 8, 1, {{0, 8}}},
        {WEFT_C_DOUBLE_COMPLEX, 8, 16, 1, {{0, 16}}},
        {WEFT_SHORT_INT, 4, 8, 2, {{0, 2}, {4, 4}}},
        {WEFT_DOUBLE_INT, 8, 16, 2, {{0, 8}, {8, 4}}},
    };
    int choice = between(0, WEFT_COUNT(basics) - 1);
    struct model model = new_model();
    model.type = &weft_types[basics[choice].index];
    model.count = basics[choice].count;
    model.alignment = basics[choice].alignment;
    model.ub = basics[choice].extent;
    memcpy(model.entries, basics[choice].entries, sizeof basics[choice].entries);
    return model;
}

static void add_block(struct model *model, const struct model *old, int64_t offset, int count) {
    for (int i = 0; i < count && (old->count || old->marked); i++, offset += old->ub - old->lb) {
        bool first = old->marked ? !model->marked : !model->count && !model->marked;
        if (first || old->marked == model->marked) {
            model->lb = first ? offset + old->lb : WEFT_MIN(model->lb, offset + old->lb);
            model->ub = first ? offset + old->ub : WEFT_MAX(model->ub, offset + old->ub);
        }
        model->marked |= old->marked;
        model->alignment = WEFT_MAX(model->alignment, old->alignment);
        for (int j = 0; j < old->count; j++)
            model->entries[model->count++] =
                (struct entry){offset + old->entries[j].offset, old->entries[j].size};
    }
}

// Often the next free place, so that merging has something to merge.
static int64_t random_gap(void) {
    return between(0, 2) ? between(0, 1) * 8 : between(-200, 200);
}

static struct model random_model(int depth);

static struct model random_vector(int depth) {
    struct model old = random_model(depth - 1), model = new_model();
    int room = MOST_ENTRIES / WEFT_MAX(old.count, 1);
    int block = between(0, 20) ? between(1, WEFT_MIN(room, 5)) : 0;
    int count = between(0, WEFT_MIN(room / WEFT_MAX(block, 1), 24));
    int64_t stride = block * (old.ub - old.lb) + random_gap();
    for (int i = 0; i < count; i++)
        add_block(&model, &old, i * stride, block);
    CHECK(!weft_type_vector(count, block, stride, old.type, &model.type));
    free_model(&old);
    return model;
}

static struct model random_blocks(int depth) {
    bool mixed = between(0, 1), uniform = between(0, 1);
    struct model olds[3], model = new_model();
    for (int i = 0; i < 3; i++)
        olds[i] = random_model(i ? between(0, depth - 1) : depth - 1);
    weft_block blocks[20];
    int count = between(0, WEFT_COUNT(blocks)), length = between(1, 3);
    int64_t offset = random_gap();
    for (int i = 0; i < count; i++) {
        const struct model *old = &olds[mixed ? between(0, 2) : 0];
        length = uniform ? length : between(0, 4);
        if (model.count + length * old->count > MOST_ENTRIES)
            length = 0;
        blocks[i] = (weft_block){offset, length, old->type};
        add_block(&model, old, offset, length);
        offset += length * (old->ub - old->lb) + random_gap();
    }
    while (mixed && !model.marked && (model.ub - model.lb) % model.alignment)
        model.ub++;
    CHECK(!weft_type_blocks(count, blocks, mixed, &model.type));
    for (int i = 0; i < 3; i++)
        free_model(&olds[i]);
    return model;
}

static int quick_lists;

// Some lists are regular, some nearly all adjacent, and some go back on themselves.
static struct model random_list(int depth) {
    enum { MOST_BLOCKS = 60, LONGEST = 20 };
    struct model old = random_model(between(0, 1) ? depth - 1 : 0), model = new_model();
    int64_t lengths[MOST_BLOCKS], distances[MOST_BLOCKS], extent = old.ub - old.lb;
    weft_block blocks[MOST_BLOCKS];
    bool even = between(0, 1), in_bytes = extent <= 0 || between(0, 1);
    weft_index_list list = {.length = between(1, between(0, 1) ? 3 : LONGEST),
                            .unit = in_bytes ? 1 : extent,
                            .lengths = even && between(0, 1) ? NULL : lengths,
                            .distances = distances};
    int64_t wanted = between(0, MOST_BLOCKS), gaps = between(0, 3), at = between(-9, 9);
    int64_t least_gap = between(0, 2) ? 0 : -30, usual_gap = between(0, 1) * between(least_gap, 5);
    for (; list.count < wanted; list.count++) {
        int64_t length = even ? list.length : between(0, list.length);
        if (model.count + length * old.count > MOST_ENTRIES)
            break;
        lengths[list.count] = length;
        distances[list.count] = at;
        blocks[list.count] = (weft_block){at * list.unit, length, old.type};
        add_block(&model, &old, at * list.unit, (int)length);
        bool is_odd = between(1, 27) <= gaps * gaps * gaps;
        at += length * (in_bytes ? extent : 1) + (is_odd ? between(least_gap, 9) : usual_gap);
    }
    model.type = weft_type_try_indexed(&list, old.type);
    quick_lists += model.type != NULL;
    if (!model.type)
        CHECK(!weft_type_blocks(list.count, blocks, false, &model.type));
    free_model(&old);
    return model;
}

// Some adjacent columns of a matrix, one after another.
static struct model random_columns(void) {
    struct model entry = random_basic(), model = new_model();
    int rows = between(1, 30), columns = between(1, 30);
    int64_t pitch = (columns + between(0, 3)) * entry.ub * (between(0, 4) ? 1 : -1);
    for (int i = 0; i < rows * columns; i++)
        add_block(&model, &entry, i / rows * entry.ub + i % rows * pitch, 1);
    weft_type *column;
    CHECK(!weft_type_vector(rows, 1, pitch, entry.type, &column));
    CHECK(!weft_type_vector(columns, 1, entry.ub, column, &model.type));
    weft_type_release(column);
    free_model(&entry);
    return model;
}

static struct model random_derived(int depth) {
    switch (between(0, 6)) {
    case 0:
        return random_columns();
    case 1:
    case 2:
        return random_list(depth);
    case 3:
    case 4:
        return random_vector(depth);
    default:
        return random_blocks(depth);
    }
}

static struct model random_model(int depth) {
    if (depth == 0)
        return random_basic();
    struct model model = random_derived(depth);
    if (between(0, 4) == 0) {
        weft_type *old = model.type;
        model.marked = true;
        model.lb += between(-16, 16);
        model.ub += between(-16, 16);
        CHECK(!weft_type_resized(old, model.lb, model.ub - model.lb, &model.type));
        weft_type_release(old);
    }
    return model;
}

// Where each byte of the stream of `count` elements lies.
static int64_t *list_places(const struct model *model, int count, int64_t *bytes) {
    int64_t *places = calloc((size_t)count * model->count * 16 + 1, sizeof *places);
    *bytes = 0;
    for (int i = 0; i < count; i++)
        for (int j = 0; j < model->count; j++)
            for (int k = 0; k < model->entries[j].size; k++)
                places[(*bytes)++] = i * (model->ub - model->lb) + model->entries[j].offset + k;
    return places;
}

static void check_bounds(const struct model *model, const weft_type *type) {
    int64_t bytes, *places = list_places(model, 1, &bytes), low = places[0], high = places[0];
    bool ascending = true;
    for (int64_t i = 0; i < bytes; i++) {
        ascending &= places[i] >= high;
        low = WEFT_MIN(low, places[i]);
        high = WEFT_MAX(high, places[i] + 1);
    }
    CHECK_EQ(type->size, bytes);
    CHECK_EQ(weft_type_order(type) == WEFT_ASCENDING, ascending);
    CHECK_EQ(type->lb, model->lb);
    CHECK_EQ(type->extent, model->ub - model->lb);
    CHECK_EQ(type->true_lb, low);
    CHECK_EQ(type->true_extent, high - low);
    free(places);
}

static int check_run(void *context, int64_t offset, size_t bytes) {
    const int64_t **place = context;
    CHECK(bytes > 0);
    for (size_t i = 0; i < bytes; i++)
        CHECK_EQ(offset + i, *(*place)++);
    return 0;
}

// Memory is filled by address, so bytes that overlap agree on their value.
static uint8_t value_at(int64_t place) {
    return weft_mix(place) % GUARD;
}

static void check_range(const weft_type *type, int count, const int64_t *places, int64_t offset,
                        int64_t bytes) {
    int64_t lowest;
    size_t span = weft_type_span(type, count, &lowest);
    uint8_t *memory = malloc(span), *expected = malloc(span), *packed = malloc(bytes + 1);
    memset(expected, GUARD, span);
    for (int64_t i = offset; i < offset + bytes; i++)
        expected[places[i] - lowest] = value_at(places[i]);

    packed[bytes] = GUARD;
    weft_pack(packed, weft_address(expected, -lowest), type, offset, bytes);
    for (int64_t i = 0; i < bytes; i++)
        CHECK_EQ(packed[i], value_at(places[offset + i]));
    CHECK_EQ(packed[bytes], GUARD);

    memset(memory, GUARD, span);
    weft_unpack(weft_address(memory, -lowest), type, offset, packed, bytes);
    CHECK(memcmp(memory, expected, span) == 0);

    if (offset == 0) {
        memset(memory, GUARD, span);
        weft_type_copy(weft_address(memory, -lowest), type, weft_address(expected, -lowest), type,
                       bytes);
        CHECK(memcmp(memory, expected, span) == 0);
    }
    const int64_t *place = places + offset;
    CHECK(!weft_type_walk(type, offset, bytes, check_run, &place));
    CHECK_EQ(place - places, offset + bytes);

    weft_type *slice;
    CHECK(!weft_type_slice(type, offset, bytes, &slice));
    CHECK_EQ(slice->size, bytes);
    place = places + offset;
    CHECK(!weft_type_walk(slice, 0, bytes, check_run, &place));
    weft_type_release(slice);
    free(memory);
    free(expected);
    free(packed);
}

static void check_moves(const struct model *model, const weft_type *type) {
    int count = between(1, model->count < 40 ? 300 : 3);
    int64_t bytes, *places = list_places(model, count, &bytes);
    for (int64_t i = 0; type->dense && i < bytes; i++)
        CHECK_EQ(places[i], type->true_lb + i);
    check_range(type, count, places, 0, bytes);
    for (int i = 0; i < 4; i++) {
        int64_t offset = between(0, bytes);
        check_range(type, count, places, offset,
                    between(0, i % 2 ? bytes - offset : WEFT_MIN(bytes - offset, 20)));
    }
    free(places);
}

static void check_elements(const struct model *model) {
    int64_t bytes = 0;
    for (int i = 0; i < WEFT_MIN(2 * model->count, 500); i++) {
        CHECK_EQ(weft_type_convert(model->type, bytes, WEFT_IN_BYTES, WEFT_IN_ELEMENTS), i);
        CHECK_EQ(weft_type_convert(model->type, i, WEFT_IN_ELEMENTS, WEFT_IN_BYTES), bytes);
        int size = model->entries[i % model->count].size;
        if (size > 1)
            CHECK_EQ(
                weft_type_convert(model->type, bytes + size - 1, WEFT_IN_BYTES, WEFT_IN_ELEMENTS),
                -1);
        bytes += size;
    }
}

// None of the basic types above changes width, so each value is simply reversed.
static void check_external(const struct model *model) {
    const weft_type *type = model->type;
    CHECK_EQ(type->measure[WEFT_IN_EXTERNAL], type->size);
    uint8_t *memory = malloc(type->true_extent + 1), *external = malloc(type->size + 1);
    for (int64_t i = 0; i < type->true_extent; i++)
        memory[i] = value_at(type->true_lb + i);
    weft_external_convert(true, weft_address(memory, -type->true_lb), type, type->size, external);
    memset(memory, GUARD, type->true_extent);
    weft_external_convert(false, weft_address(memory, -type->true_lb), type, type->size, external);
    const uint8_t *next = external;
    for (int i = 0; i < model->count; i++) {
        struct entry entry = model->entries[i];
        for (int j = 0; j < entry.size; j++) {
            int64_t place = entry.offset + (j ^ (WEFT_MIN(entry.size, 8) - 1));
            CHECK_EQ(*next++, value_at(place));
            CHECK_EQ(memory[place - type->true_lb], value_at(place));
        }
    }
    free(memory);
    free(external);
}

static int check_within(void *context, int64_t offset, size_t bytes) {
    const weft_type *type = context;
    CHECK(offset >= type->true_lb && offset + (int64_t)bytes <= type->true_lb + type->true_extent);
    return 0;
}

// A damaged encoding is refused, or else gives a type that keeps within the bounds it states.
static void check_damage(int64_t *words, size_t bytes) {
    static const int64_t values[] = {0, 1, 2, -1, 7, 1000, INT64_MAX, INT64_MIN, INT64_MAX / 2};
    weft_type *type;
    CHECK_EQ(weft_type_decode(words, between(0, bytes - 1), &type), WEFT_ERR_TYPE);
    for (int i = 0; i < 10; i++) {
        int64_t *word = &words[between(0, bytes / sizeof *words - 1)], saved = *word;
        *word = values[between(0, WEFT_COUNT(values) - 1)];
        if (weft_type_decode(words, bytes, &type) == WEFT_OK) {
            weft_type_walk(type, 0, WEFT_MIN(type->size, 5000), check_within, type);
            weft_type_release(type);
        }
        *word = saved;
    }
}

static void check_encoding(const struct model *model) {
    size_t bytes;
    int64_t *encoded = weft_type_encode(model->type, &bytes);
    weft_type *copy;
    CHECK(!weft_type_decode(encoded, bytes, &copy));
    CHECK(copy->basic == model->type->basic);
    check_bounds(model, copy);
    check_moves(model, copy);
    weft_type_release(copy);
    check_damage(encoded, bytes);
    free(encoded);
}

static void test_every_size_of_block(void) {
    struct model byte = new_model();
    byte.entries[byte.count++] = (struct entry){0, 1};
    byte.ub = 1;
    for (int size = 1; size <= 140; size++) {
        struct model model = new_model();
        for (int i = 0; i < 7; i++)
            add_block(&model, &byte, i * (size + 3), size);
        CHECK(!weft_type_vector(7, size, size + 3, &weft_types[WEFT_BYTE], &model.type));
        check_moves(&model, model.type);
        free_model(&model);
    }
    free_model(&byte);
}

// Each level adds a byte after a gap, so no level can be folded into the next.
static void test_deep_nesting(void) {
    enum { DEPTH = 200000 };
    weft_type *type = &weft_types[WEFT_CHAR], *copy;
    for (int i = 1; i < DEPTH; i++) {
        weft_block blocks[] = {{0, 1, type},
                               {2 * i, 1, &weft_types[i % 2 ? WEFT_BYTE : WEFT_CHAR]}};
        CHECK(!weft_type_blocks(2, blocks, true, &type));
        weft_type_release(blocks[0].type);
    }
    static uint8_t memory[2 * DEPTH], packed[DEPTH], external[DEPTH];
    for (int i = 0; i < 2 * DEPTH; i++)
        memory[i] = value_at(i);
    size_t bytes;
    void *encoded = weft_type_encode(type, &bytes);
    CHECK(!weft_type_decode(encoded, bytes, &copy));
    weft_pack(packed, memory, copy, 0, DEPTH);
    weft_external_convert(true, memory, type, type->size, external);
    for (int i = 0; i < DEPTH; i++)
        CHECK(packed[i] == memory[2 * i] && external[i] == packed[i]);
    CHECK_EQ(weft_type_convert(type, 3, WEFT_IN_BYTES, WEFT_IN_ELEMENTS), 3);
    free(encoded);
    weft_type_release(copy);
    weft_type_release(type);
}

static void test_huge_types(void) {
    weft_type *row, *plane, *refused;
    CHECK(!weft_type_vector(1 << 28, 1, 16, &weft_types[WEFT_DOUBLE], &row));
    CHECK(!weft_type_vector(1 << 28, 1, 1ll << 33, row, &plane));
    CHECK_EQ(plane->size, 1ll << 59);
    int64_t last = ((1ll << 28) - 1) * ((1ll << 33) + 16) + 7;
    const int64_t *place = &last;
    CHECK(!weft_type_walk(plane, plane->size - 1, 1, check_run, &place));
    CHECK(place == &last + 1);
    CHECK_EQ(weft_type_contiguous(16, plane, &refused), WEFT_ERR_ARG);
    CHECK_EQ(weft_type_resized(row, INT64_MAX, 1, &refused), WEFT_ERR_ARG);
    weft_index_list far = {3, 1, 8, .distances = (int64_t[]){0, INT64_MIN, INT64_MAX}};
    CHECK(!weft_type_try_indexed(&far, &weft_types[WEFT_DOUBLE]));
    weft_index_list vast = {3, 1ll << 59, 8, .distances = (int64_t[]){0, 1, 5}};
    CHECK(!weft_type_try_indexed(&vast, &weft_types[WEFT_DOUBLE]));
    weft_type_release(row);
    weft_type_release(plane);
}

static void test_external_widths(void) {
    struct record {
        long integer;
        long double real;
    } value = {-2, -1.5L}, back = {0};
    weft_block blocks[] = {{offsetof(struct record, integer), 1, &weft_types[WEFT_LONG]},
                           {offsetof(struct record, real), 1, &weft_types[WEFT_LONG_DOUBLE]}};
    weft_type *type;
    CHECK(!weft_type_blocks(2, blocks, true, &type));
    uint8_t external[20], expected[20] = {0xff, 0xff, 0xff, 0xfe, 0xbf, 0xff, 0x80};
    CHECK_EQ(type->measure[WEFT_IN_EXTERNAL], sizeof external);
    weft_external_convert(true, &value, type, type->size, external);
    CHECK(memcmp(external, expected, sizeof external) == 0);
    weft_external_convert(false, &back, type, type->size, external);
    CHECK(back.integer == value.integer && back.real == value.real);
    weft_type_release(type);
}

int main(void) {
    for (int round = 0; round < ROUNDS; round++) {
        weft_kernels_choose(round % 2 ? 512 : 128);
        struct model model = random_model(round % 5);
        check_bounds(&model, model.type);
        check_moves(&model, model.type);
        check_elements(&model);
        check_external(&model);
        check_encoding(&model);
        free_model(&model);
    }
    CHECK(quick_lists > ROUNDS / 10);
    test_every_size_of_block();
    test_deep_nesting();
    test_huge_types();
    test_external_widths();
    return 0;
}
