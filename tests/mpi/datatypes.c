// ranks: 1 2
// MPI's datatype calls, on random types whose maps are known and on the cases at their edges.
#include <arpa/inet.h>
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "typemap.h"

static int rank, ranks;

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static void check_true_bounds(const typemap *map) {
    long low = LONG_MAX, high = LONG_MIN;
    for (long i = 0; i < map->count; i++) {
        low = map->places[i] < low ? map->places[i] : low;
        high = map->places[i] > high ? map->places[i] : high;
    }
    MPI_Count size, lb, extent;
    MPI_Type_size_c(map->type, &size);
    MPI_Type_get_true_extent_c(map->type, &lb, &extent);
    CHECK_EQ(size, map->count * INT);
    CHECK_EQ(lb, low * INT);
    CHECK_EQ(extent, (high + 1 - low) * INT);
}

// Memory in which each int holds its own place, so a message shows where it was taken from.
static void check_moves(const typemap *map, MPI_Datatype type, int count) {
    long total = count * map->count, extent = extent_of(map), reach = 0;
    for (long i = 0; i < total; i++)
        reach = labs(place_of(map, extent, i)) > reach ? labs(place_of(map, extent, i)) : reach;
    int *memory = malloc((2 * reach + 1) * INT), *base = memory + reach;
    int *packed = malloc(2 * total * INT), *external = packed + total, position = 0;
    for (long place = -reach; place <= reach; place++)
        base[place] = place;
    MPI_Aint end = 0;
    MPI_Pack(base, count, type, packed, total * INT, &position, MPI_COMM_WORLD);
    MPI_Pack_external("external32", base, count, type, external, total * INT, &end);
    CHECK_EQ(position, total * INT);
    CHECK_EQ(end, total * INT);
    for (long i = 0; i < total; i++) {
        CHECK_EQ(packed[i], place_of(map, extent, i));
        CHECK_EQ((int)ntohl(external[i]), packed[i]);
    }

    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    MPI_Sendrecv(base, count, type, next, 0, external, total, MPI_INT, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(!memcmp(packed, external, total * INT));

    // A message that ends inside an element fills only its own places.
    long some = total - total / 3;
    int elements, whole;
    MPI_Status status;
    memset(memory, 0x7f, (2 * reach + 1) * INT);
    MPI_Sendrecv(packed, some, MPI_INT, next, 0, base, count, type, previous, 0, MPI_COMM_WORLD,
                 &status);
    MPI_Get_elements(&status, type, &elements);
    MPI_Get_count(&status, type, &whole);
    CHECK_EQ(elements, some);
    CHECK_EQ(whole, some % map->count ? MPI_UNDEFINED : some / map->count);
    for (long i = 0; i < some; i++)
        CHECK_EQ(base[packed[i]], packed[i]);
    for (long i = 0; i < some; i++)
        base[packed[i]] = 0x7f7f7f7f;
    for (long place = -reach; place <= reach; place++)
        CHECK_EQ(base[place], 0x7f7f7f7f);
    free(memory);
    free(packed);
}

// Makes a type again from its contents, and frees the original.
static MPI_Datatype rebuild(MPI_Datatype type) {
    MPI_Count integer_count, address_count, large_count, type_count, large[3];
    int combiner, v[4 + 4 * MOST_DIMENSIONS];
    MPI_Aint bytes[MOST_BLOCKS];
    MPI_Datatype olds[MOST_BLOCKS], made = MPI_DATATYPE_NULL;
    MPI_Type_get_envelope_c(type, &integer_count, &address_count, &large_count, &type_count,
                            &combiner);
    if (combiner == MPI_COMBINER_NAMED)
        return type;
    MPI_Type_get_contents_c(type, integer_count, address_count, large_count, type_count, v, bytes,
                            large, olds);
    MPI_Type_free(&type);
    for (int i = 0; i < type_count; i++)
        olds[i] = rebuild(olds[i]);
    if (combiner == MPI_COMBINER_DUP)
        MPI_Type_dup(*olds, &made);
    else if (combiner == MPI_COMBINER_CONTIGUOUS)
        MPI_Type_contiguous(v[0], *olds, &made);
    else if (combiner == MPI_COMBINER_VECTOR && large_count)
        MPI_Type_vector_c(large[0], large[1], large[2], *olds, &made);
    else if (combiner == MPI_COMBINER_VECTOR)
        MPI_Type_vector(v[0], v[1], v[2], *olds, &made);
    else if (combiner == MPI_COMBINER_HVECTOR)
        MPI_Type_create_hvector(v[0], v[1], *bytes, *olds, &made);
    else if (combiner == MPI_COMBINER_INDEXED)
        MPI_Type_indexed(v[0], v + 1, v + 1 + v[0], *olds, &made);
    else if (combiner == MPI_COMBINER_HINDEXED)
        MPI_Type_create_hindexed(v[0], v + 1, bytes, *olds, &made);
    else if (combiner == MPI_COMBINER_INDEXED_BLOCK)
        MPI_Type_create_indexed_block(v[0], v[1], v + 2, *olds, &made);
    else if (combiner == MPI_COMBINER_HINDEXED_BLOCK)
        MPI_Type_create_hindexed_block(v[0], v[1], bytes, *olds, &made);
    else if (combiner == MPI_COMBINER_STRUCT)
        MPI_Type_create_struct(v[0], v + 1, bytes, olds, &made);
    else if (combiner == MPI_COMBINER_RESIZED)
        MPI_Type_create_resized(*olds, bytes[0], bytes[1], &made);
    else if (combiner == MPI_COMBINER_SUBARRAY)
        MPI_Type_create_subarray(v[0], v + 1, v + 1 + v[0], v + 1 + 2 * v[0], v[1 + 3 * v[0]],
                                 *olds, &made);
    else if (combiner == MPI_COMBINER_DARRAY)
        MPI_Type_create_darray(v[0], v[1], v[2], v + 3, v + 3 + v[2], v + 3 + 2 * v[2],
                               v + 3 + 3 * v[2], v[3 + 4 * v[2]], *olds, &made);
    for (int i = 0; i < type_count; i++)
        if (olds[i] != MPI_INT)
            MPI_Type_free(&olds[i]);
    return made;
}

static void random_types(void) {
    typemaker maker = {.seed = 1};
    for (int round = 0; round < 400; round++) {
        typemap map = random_typemap(&maker, pick(&maker, 1, 3));
        long extent = extent_of(&map);
        check_true_bounds(&map);
        check_moves(&map, map.type, pick(&maker, 1, 4));
        map.type = rebuild(map.type);
        MPI_Type_commit(&map.type);
        CHECK_EQ(extent_of(&map), extent);
        check_moves(&map, map.type, 2);
        free_typemap(&map);
    }
}

// Described by absolute addresses, padded as C pads it, and sent in the portable representation.
static void mixed_struct(void) {
    struct record {
        double real;
        short pair[2];
        char letter;
    } out = {1.0, {0x0102, -2}, 'w'}, in = {0};
    MPI_Aint places[3], lb, extent, end = 0;
    MPI_Get_address(&out.real, &places[0]);
    places[1] = MPI_Aint_add(places[0], offsetof(struct record, pair));
    places[2] = MPI_Aint_add(places[0], offsetof(struct record, letter));
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 2, 1}, places,
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_SHORT, MPI_CHAR}, &type);
    MPI_Type_commit(&type);
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK_EQ(lb, places[0]);
    CHECK_EQ(extent, sizeof out);
    char external[13];
    MPI_Pack_external("external32", MPI_BOTTOM, 1, type, external, sizeof external, &end);
    CHECK(!memcmp(external, "\x3f\xf0\0\0\0\0\0\0\x01\x02\xff\xfew", sizeof external));
    end = 0;
    MPI_Unpack_external("external32", external, sizeof external, &end, &in.real, 1, MPI_DOUBLE);
    MPI_Unpack_external("external32", external, sizeof external, &end, in.pair, 2, MPI_SHORT);
    CHECK(in.real == 1.0 && in.pair[0] == 0x0102 && in.pair[1] == -2);
    MPI_Type_free(&type);
}

static void sizes_past_int(void) {
    MPI_Datatype huge, refused;
    MPI_Count bytes;
    int size;
    MPI_Type_vector_c(1LL << 40, 1, 2, MPI_INT, &huge);
    MPI_Type_size_c(huge, &bytes);
    MPI_Type_size(huge, &size);
    CHECK_EQ(bytes, 4LL << 40);
    CHECK_EQ(size, MPI_UNDEFINED);
    CHECK_EQ(class_of(MPI_Type_contiguous(INT_MAX, huge, &refused)), MPI_ERR_ARG);
    MPI_Type_free(&huge);
}

// Of two synonyms, programs expect the older name.
static void names_of_synonyms(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &length);
    CHECK(!strcmp(name, "MPI_C_COMPLEX"));
    MPI_Type_get_name(MPI_LONG_LONG, name, &length);
    CHECK(!strcmp(name, "MPI_LONG_LONG_INT"));
}

static void misuse(void) {
    MPI_Datatype type = MPI_INT, stale;
    int values[4] = {0}, packed[4], position = 0;
    CHECK_EQ(class_of(MPI_Type_free(&type)), MPI_ERR_TYPE);
    CHECK_EQ(class_of(MPI_Type_contiguous(-1, MPI_INT, &type)), MPI_ERR_COUNT);
    CHECK_EQ(class_of(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type)), MPI_ERR_TYPE);
    if (STRICT)
        CHECK_EQ(class_of(MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2},
                                                   MPI_ORDER_C, MPI_INT, &type)),
                 MPI_ERR_ARG);
    MPI_Type_contiguous(4, MPI_INT, &type);
    CHECK_EQ(class_of(MPI_Pack(values, 1, type, packed, 16, &position, MPI_COMM_SELF)),
             MPI_ERR_TYPE);
    MPI_Type_commit(&type);
    CHECK(MPI_Pack(values, 1, type, packed, 15, &position, MPI_COMM_SELF));
    if (STRICT)
        CHECK(MPI_Unpack(packed, 15, &position, values, 1, type, MPI_COMM_SELF));
    CHECK_EQ(position, 0);
    stale = type;
    MPI_Type_free(&type);
    CHECK_EQ(class_of(MPI_Type_size(stale, &position)), MPI_ERR_TYPE);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    random_types();
    mixed_struct();
    names_of_synonyms();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    sizes_past_int();
    misuse();
    return MPI_Finalize();
}
