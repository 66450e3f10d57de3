// Questions about types and about the data behind a status, and finding a predefined type by its
// properties.
#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "mpi/datatype/recipe.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/handle.h"
#include "mpi/entry/object.h"

#include <float.h>

static void get_count(const MPI_Status *status, const weft_type *type, int64_t *count) {
    int64_t bytes = weft_status_bytes(status);
    if (type->size == 0)
        *count = bytes ? MPI_UNDEFINED : 0;
    else
        *count = bytes % type->size ? MPI_UNDEFINED : bytes / type->size;
}

static int64_t count_elements(const MPI_Status *status, const weft_type *type) {
    int64_t elements =
        weft_type_convert(type, weft_status_bytes(status), WEFT_IN_BYTES, WEFT_IN_ELEMENTS);
    return elements < 0 ? MPI_UNDEFINED : elements;
}

static int mpi_status_set_elements(MPI_Status *status, const weft_type *type, int64_t count) {
    WEFT_TRY(WEFT_NATURAL(count, COUNT));
    int64_t bytes =
        type->size ? weft_type_convert(type, count, WEFT_IN_ELEMENTS, WEFT_IN_BYTES) : 0;
    if (bytes < 0)
        return weft_fail(WEFT_ERR_COUNT, "that many elements hold more than 2^63 bytes");
    weft_status_store(status, bytes, weft_status_cancelled(status));
    return WEFT_OK;
}

// Fortran's types of each class, by size.
static const struct {
    int class, types[5];
} sized[] = {
    {MPI_TYPECLASS_INTEGER,
     {WEFT_INTEGER1, WEFT_INTEGER2, WEFT_INTEGER4, WEFT_INTEGER8, WEFT_INTEGER16}},
    {MPI_TYPECLASS_REAL, {WEFT_REAL2, WEFT_REAL4, WEFT_REAL8, WEFT_REAL16}},
    {MPI_TYPECLASS_COMPLEX, {WEFT_COMPLEX4, WEFT_COMPLEX8, WEFT_COMPLEX16, WEFT_COMPLEX32}},
};

static int mpi_type_match_size(int class, int size, MPI_Datatype *handle) {
    for (size_t i = 0; i < WEFT_COUNT(sized); i++)
        for (size_t j = 0; j < WEFT_COUNT(sized[i].types) && sized[i].types[j]; j++)
            if (sized[i].class == class && weft_types[sized[i].types[j]].size == size) {
                *handle = weft_type_handle(&weft_types[sized[i].types[j]]);
                return WEFT_OK;
            }
    return weft_fail(WEFT_ERR_ARG, "no type of class %d has %d bytes", class, size);
}

static int mpi_type_get_value_index(const weft_type *value, const weft_type *index,
                                    MPI_Datatype *handle) {
    static const struct {
        int value, index, pair;
    } pairs[] = {
        {WEFT_FLOAT, WEFT_INT, WEFT_FLOAT_INT},
        {WEFT_DOUBLE, WEFT_INT, WEFT_DOUBLE_INT},
        {WEFT_LONG_DOUBLE, WEFT_INT, WEFT_LONG_DOUBLE_INT},
        {WEFT_SHORT, WEFT_INT, WEFT_SHORT_INT},
        {WEFT_INT, WEFT_INT, WEFT_2INT},
        {WEFT_LONG, WEFT_INT, WEFT_LONG_INT},
        {WEFT_INTEGER, WEFT_INTEGER, WEFT_2INTEGER},
        {WEFT_REAL, WEFT_REAL, WEFT_2REAL},
        {WEFT_DOUBLE_PRECISION, WEFT_DOUBLE_PRECISION, WEFT_2DOUBLE_PRECISION},
    };
    *handle = MPI_DATATYPE_NULL;
    for (size_t i = 0; i < WEFT_COUNT(pairs); i++)
        if (value == &weft_types[pairs[i].value] && index == &weft_types[pairs[i].index])
            *handle = weft_type_handle(&weft_types[pairs[i].pair]);
    return WEFT_OK;
}

struct f90_type {
    int combiner, precision, range;
    MPI_Datatype handle;
};

// The same request gives the same handle, which lasts as long as the process.
static int f90_type(int combiner, int precision, int range, int index, MPI_Datatype *handle) {
    static WEFT_ARRAY(struct f90_type) known;
    for (size_t i = 0; i < known.count; i++) {
        struct f90_type old = known.items[i];
        *handle = old.handle;
        if (old.combiner == combiner && old.precision == precision && old.range == range)
            return WEFT_OK;
    }
    weft_type *type;
    WEFT_TRY(weft_type_duplicate(&weft_types[index], &type));
    type->committed = true;
    const weft_argument arguments[] = {
        {WEFT_PLAIN_INTS, combiner != MPI_COMBINER_F90_INTEGER, &(int64_t){precision}},
        {WEFT_PLAIN_INTS, 1, &(int64_t){range}},
    };
    weft_recipe recipe = {combiner, .argument_count = WEFT_COUNT(arguments),
                          .arguments = arguments};
    weft_recipe_attach(&recipe, type);
    *handle = weft_type_handle(type);
    WEFT_PUSH(known, (struct f90_type){combiner, precision, range, *handle});
    return WEFT_OK;
}

// Those types count as predefined, and f90_type goes on giving out their handles.
static int free_type(weft_owner *owner) {
    bool is_f90 = weft_counts_as_predefined(weft_object_of(owner));
    WEFT_TRY(WEFT_DEMAND(!is_f90, TYPE, "a predefined datatype cannot be freed"));
    return is_f90 ? WEFT_OK : weft_type_handle_free(owner);
}

static int mpi_type_create_f90_integer(int range, MPI_Datatype *handle) {
    static const int ranges[] = {2, 4, 9, 18, 38}; // of the sized integers
    for (size_t i = 0; i < WEFT_COUNT(ranges); i++)
        if (range <= ranges[i])
            return f90_type(MPI_COMBINER_F90_INTEGER, 0, range, sized[0].types[i], handle);
    return weft_fail(WEFT_ERR_ARG, "no integer has a range of %d digits", range);
}

// The kinds that selected_real_kind chooses among. MPI_UNDEFINED is negative, and so fits any.
static int f90_real(int combiner, int precision, int range, MPI_Datatype *handle) {
    static const struct {
        int precision, range, real, complex;
    } kinds[] = {
        {FLT_DIG, -FLT_MIN_10_EXP, WEFT_REAL4, WEFT_COMPLEX8},
        {DBL_DIG, -DBL_MIN_10_EXP, WEFT_REAL8, WEFT_COMPLEX16},
        {LDBL_DIG, -LDBL_MIN_10_EXP, WEFT_LONG_DOUBLE, WEFT_C_LONG_DOUBLE_COMPLEX},
        {33, 4931, WEFT_REAL16, WEFT_COMPLEX32},
    };
    if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
        return weft_fail(WEFT_ERR_ARG, "p and r are both MPI_UNDEFINED");
    for (size_t i = 0; i < WEFT_COUNT(kinds); i++)
        if (precision <= kinds[i].precision && range <= kinds[i].range) {
            int type = combiner == MPI_COMBINER_F90_REAL ? kinds[i].real : kinds[i].complex;
            return f90_type(combiner, precision, range, type, handle);
        }
    return weft_fail(WEFT_ERR_ARG, "no real has a precision of %d and a range of %d", precision,
                     range);
}

#include "api/type_inquiry.inc"
