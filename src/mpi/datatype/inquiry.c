// Questions about types and about the data behind a status, and finding a predefined type by its
// properties.
#include "mpi/datatype/recipe.h"

#include <float.h>

static int mpi_type_get_extent(const weft_type *type, int64_t *lb, int64_t *extent) {
    *lb = type->lb;
    *extent = type->extent;
    return WEFT_OK;
}

static int mpi_type_get_true_extent(const weft_type *type, int64_t *lb, int64_t *extent) {
    *lb = type->true_lb;
    *extent = type->true_extent;
    return WEFT_OK;
}

static int mpi_get_count(const MPI_Status *status, const weft_type *type, int64_t *count) {
    int64_t bytes = weft_status_bytes(status);
    if (type->size == 0)
        *count = bytes ? MPI_UNDEFINED : 0;
    else
        *count = bytes % type->size ? MPI_UNDEFINED : bytes / type->size;
    return WEFT_OK;
}

static int64_t count_elements(const MPI_Status *status, const weft_type *type) {
    int64_t elements = weft_type_elements(type, weft_status_bytes(status));
    return elements < 0 ? MPI_UNDEFINED : elements;
}

static int mpi_status_set_elements(MPI_Status *status, const weft_type *type, int64_t count) {
    WEFT_TRY(WEFT_NATURAL(count, COUNT));
    int64_t bytes = type->size ? weft_type_element_bytes(type, count) : 0;
    if (bytes < 0)
        return weft_fail(WEFT_ERR_COUNT, "that many elements hold more than 2^63 bytes");
    weft_status_store(status, bytes, weft_status_cancelled(status));
    return WEFT_OK;
}

static int mpi_type_match_size(int class, int size, MPI_Datatype *handle) {
    static const struct {
        int class, types[5];
    } classes[] = {
        {MPI_TYPECLASS_INTEGER,
         {WEFT_INTEGER1, WEFT_INTEGER2, WEFT_INTEGER4, WEFT_INTEGER8, WEFT_INTEGER16}},
        {MPI_TYPECLASS_REAL, {WEFT_REAL2, WEFT_REAL4, WEFT_REAL8, WEFT_REAL16}},
        {MPI_TYPECLASS_COMPLEX, {WEFT_COMPLEX4, WEFT_COMPLEX8, WEFT_COMPLEX16, WEFT_COMPLEX32}},
    };
    for (size_t i = 0; i < WEFT_COUNT(classes); i++)
        for (size_t j = 0; j < WEFT_COUNT(classes[i].types) && classes[i].types[j]; j++)
            if (classes[i].class == class && weft_types[classes[i].types[j]].size == size) {
                *handle = weft_type_handle(&weft_types[classes[i].types[j]]);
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

// The same request gives the same handle, which lasts as long as the process.
static MPI_Datatype f90_type(int combiner, int count, int precision, int range, int index) {
    static struct known {
        struct known *next;
        int combiner, precision, range;
        MPI_Datatype handle;
    } * known;
    for (const struct known *entry = known; entry; entry = entry->next)
        if (entry->combiner == combiner && entry->precision == precision && entry->range == range)
            return entry->handle;
    weft_type *type = weft_type_duplicate(&weft_types[index]);
    type->committed = true;
    weft_recipe *recipe = weft_recipe_new(combiner, false, 0, NULL);
    weft_recipe_add_ints(recipe, count, (int[]){precision, range} + 2 - count);
    weft_recipe_attach(recipe, type);
    struct known *entry = weft_alloc(sizeof *entry);
    *entry = (struct known){known, combiner, precision, range, weft_type_handle(type)};
    known = entry;
    return entry->handle;
}

static int mpi_type_create_f90_integer(int range, MPI_Datatype *handle) {
    static const struct {
        int range, type;
    } kinds[] = {{2, WEFT_INTEGER1},
                 {4, WEFT_INTEGER2},
                 {9, WEFT_INTEGER4},
                 {18, WEFT_INTEGER8},
                 {38, WEFT_INTEGER16}};
    for (size_t i = 0; i < WEFT_COUNT(kinds); i++)
        if (range <= kinds[i].range) {
            *handle = f90_type(MPI_COMBINER_F90_INTEGER, 1, 0, range, kinds[i].type);
            return WEFT_OK;
        }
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
            *handle = f90_type(combiner, 2, precision, range, type);
            return WEFT_OK;
        }
    return weft_fail(WEFT_ERR_ARG, "no real has a precision of %d and a range of %d", precision,
                     range);
}

#include "api/type_inquiry.inc"
