// Random derived types of ints, made by MPI's constructors, each with a naive list of where its
// ints lie. All distances in that list are in ints.
#pragma once

#include <mpi.h>
#include <stdbool.h>

#include "check.h"

enum { INT = sizeof(int), MOST_BLOCKS = 6, MOST_DIMENSIONS = 3 };

typedef struct {
    MPI_Datatype type;
    long count, *places;
} typemap;

// With `ascending`, the types suit a file's view: their ints rise, and lie within the extent.
typedef struct {
    uint64_t seed;
    bool ascending;
} typemaker;

static inline int pick(typemaker *maker, int least, int most) {
    return least + (int)random_below(&maker->seed, most - least + 1);
}

static inline long extent_of(const typemap *map) {
    MPI_Aint lb, extent;
    MPI_Type_get_extent(map->type, &lb, &extent);
    return extent / INT;
}

static inline long end_of(const typemap *map) {
    MPI_Aint lb, extent;
    MPI_Type_get_extent(map->type, &lb, &extent);
    return (lb + extent) / INT;
}

// Where int number `index` of a buffer of such elements lies.
static inline long place_of(const typemap *map, long extent, long index) {
    return index / map->count * extent + map->places[index % map->count];
}

static inline void free_typemap(typemap *map) {
    if (map->type != MPI_INT)
        MPI_Type_free(&map->type);
    free(map->places);
}

static inline void add_block(typemap *map, const typemap *old, long start, long length) {
    long count = length * old->count, extent = extent_of(old);
    map->places = realloc(map->places, (map->count + count + 1) * sizeof *map->places);
    for (long i = 0; i < count; i++)
        map->places[map->count++] = start + place_of(old, extent, i);
}

static inline void make_vector(typemaker *maker, const typemap *old, typemap *map) {
    int count = pick(maker, 1, 9), length = pick(maker, 1, 3), form = pick(maker, 0, 3);
    int stride = maker->ascending ? length + pick(maker, 0, 3) : pick(maker, -5, 5);
    long distance = stride * extent_of(old) + (form == 1 ? pick(maker, 0, 2) : 0);
    if (form == 0)
        MPI_Type_vector(count, length, stride, old->type, &map->type);
    else if (form == 1)
        MPI_Type_create_hvector(count, length, distance * INT, old->type, &map->type);
    else if (form == 2)
        MPI_Type_vector_c(count, length, stride, old->type, &map->type);
    else
        MPI_Type_contiguous(count * length, old->type, &map->type);
    for (int i = 0; i < count; i++)
        add_block(map, old, i * (form == 3 ? length * extent_of(old) : distance), length);
}

static inline void make_indexed(typemaker *maker, const typemap *old, typemap *map) {
    int count = pick(maker, 1, MOST_BLOCKS), form = pick(maker, 0, 3), next = 0;
    int lengths[MOST_BLOCKS] = {pick(maker, 1, 3)}, starts[MOST_BLOCKS];
    MPI_Aint bytes[MOST_BLOCKS];
    for (int i = 0; i < count; i++) {
        lengths[i] = i == 0 || form >= 2 ? lengths[0] : pick(maker, 0, 3);
        starts[i] = maker->ascending ? next + pick(maker, 0, 2) : pick(maker, -9, 9);
        next = starts[i] + lengths[i];
        bytes[i] = starts[i] * extent_of(old) * INT;
        add_block(map, old, bytes[i] / INT, lengths[i]);
    }
    if (form == 0)
        MPI_Type_indexed(count, lengths, starts, old->type, &map->type);
    else if (form == 1)
        MPI_Type_create_hindexed(count, lengths, bytes, old->type, &map->type);
    else if (form == 2)
        MPI_Type_create_indexed_block(count, lengths[0], starts, old->type, &map->type);
    else
        MPI_Type_create_hindexed_block(count, lengths[0], bytes, old->type, &map->type);
}

static inline void make_struct(typemaker *maker, const typemap *old, typemap *map) {
    typemap plain = {MPI_INT, 1, (long[]){0}};
    int count = pick(maker, 1, MOST_BLOCKS), lengths[MOST_BLOCKS];
    MPI_Aint bytes[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
    long next = 0;
    for (int i = 0; i < count; i++) {
        // Bounds set by hand prevail in a struct, so only inner parts of a view may lack them.
        bool outer = maker->ascending && (i == 0 || i == count - 1);
        const typemap *part = outer || pick(maker, 0, 1) ? old : &plain;
        long start = maker->ascending ? next + pick(maker, 0, 3) : pick(maker, -30, 30);
        lengths[i] = pick(maker, 1, 2);
        next = start + (lengths[i] - 1) * extent_of(part) + end_of(part);
        bytes[i] = start * INT;
        types[i] = part->type;
        add_block(map, part, start, lengths[i]);
    }
    MPI_Type_create_struct(count, lengths, bytes, types, &map->type);
}

// Either a subarray or a distributed array. Both take the cells whose every index is chosen.
static inline void make_array(typemaker *maker, const typemap *old, typemap *map) {
    // An array's bounds ignore the old lower bound, which would push its last ints outside them.
    if (maker->ascending && end_of(old) != extent_of(old)) {
        make_vector(maker, old, map);
        return;
    }
    int dimensions = pick(maker, 1, MOST_DIMENSIONS), cells = 1, processes = 1, process = 0;
    int sizes[MOST_DIMENSIONS], lengths[MOST_DIMENSIONS], starts[MOST_DIMENSIONS];
    int kinds[MOST_DIMENSIONS], grid[MOST_DIMENSIONS];
    bool distributed = pick(maker, 0, 1), c_order = pick(maker, 0, 1), chosen[MOST_DIMENSIONS][6];
    for (int d = 0; d < dimensions; d++) {
        cells *= sizes[d] = pick(maker, 1, 6);
        starts[d] = pick(maker, 0, sizes[d] - 1);
        lengths[d] = pick(maker, 1, sizes[d] - starts[d]);
        kinds[d] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK,
                           MPI_DISTRIBUTE_CYCLIC}[pick(maker, 0, 2)];
        processes *= grid[d] = kinds[d] == MPI_DISTRIBUTE_NONE ? 1 : pick(maker, 1, 3);
        int block = kinds[d] == MPI_DISTRIBUTE_BLOCK ? (sizes[d] - 1) / grid[d] + 1 : lengths[d];
        int mine = starts[d] / block % grid[d];
        process = process * grid[d] + mine;
        for (int i = 0; i < sizes[d]; i++)
            chosen[d][i] = distributed ? i / block % grid[d] == mine
                                       : i >= starts[d] && i < starts[d] + lengths[d];
        if (distributed && kinds[d] != MPI_DISTRIBUTE_CYCLIC)
            lengths[d] = MPI_DISTRIBUTE_DFLT_DARG;
    }
    for (int cell = 0; cell < cells; cell++) {
        bool taken = true;
        for (int step = 0, rest = cell; step < dimensions; step++) {
            int d = c_order ? dimensions - 1 - step : step;
            taken &= chosen[d][rest % sizes[d]];
            rest /= sizes[d];
        }
        add_block(map, old, cell * extent_of(old), taken);
    }
    int order = c_order ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    if (distributed)
        MPI_Type_create_darray(processes, process, dimensions, sizes, kinds, lengths, grid, order,
                               old->type, &map->type);
    else
        MPI_Type_create_subarray(dimensions, sizes, lengths, starts, order, old->type, &map->type);
}

static inline void make_resized(typemaker *maker, const typemap *old, typemap *map) {
    int lb = maker->ascending ? 0 : pick(maker, -3, 3);
    long extent = maker->ascending ? end_of(old) + pick(maker, 0, 5) : pick(maker, -4, 12);
    if (pick(maker, 0, 3))
        MPI_Type_create_resized(old->type, (MPI_Aint)lb * INT, extent * INT, &map->type);
    else
        MPI_Type_dup(old->type, &map->type);
    add_block(map, old, 0, 1);
}

// Committed, and never empty. The types that it was made from have been freed.
static inline typemap random_typemap(typemaker *maker, int depth) {
    static void (*const makers[])(typemaker *, const typemap *, typemap *) = {
        make_vector, make_indexed, make_struct, make_array, make_resized};
    typemap map = {MPI_INT, 1, calloc(1, sizeof *map.places)};
    for (int level = 0; level < depth; level++) {
        typemap old = map;
        map = (typemap){0};
        makers[pick(maker, 0, 4)](maker, &old, &map);
        free_typemap(&old);
    }
    CHECK(!maker->ascending || map.places[map.count - 1] < end_of(&map));
    MPI_Type_commit(&map.type);
    return map;
}
