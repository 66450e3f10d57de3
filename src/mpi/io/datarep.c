// Representations of data in files, other than the native one: external32, and the program's own.
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "mpi/datatype/recipe.h"
#include "mpi/entry/argument.h"
#include "mpi/entry/foreign.h"
#include "mpi/entry/object.h"
#include "mpi/info.h"
#include "mpi/io/file.h"

// Following recipes recurses, so here alone the nesting of types has a limit.
enum { MOST_NESTING = 1000 };

typedef void fortran_extent_function(MPI_Datatype *type, MPI_Aint *extent, const MPI_Aint *state,
                                     int *code);
typedef void fortran_conversion_function(void *base, MPI_Datatype *type, void *count, void *stored,
                                         MPI_Offset *position, const MPI_Aint *state, int *code);

struct weft_datarep {
    const struct weft_datarep *next;
    char name[MPI_MAX_DATAREP_STRING];
    bool large;
    weft_callback *convert[2]; // for reading, and for writing; NULL if the bytes are the same
    weft_callback *extent;
    MPI_Aint state;
    weft_language language;
};

static const weft_datarep external32 = {.name = "external32"};
static const weft_datarep *datareps = &external32;

int weft_datarep_find(const char *name, const weft_datarep **found) {
    *found = NULL;
    if (strcasecmp(name, "native") == 0 || strcasecmp(name, "internal") == 0)
        return WEFT_OK;
    for (const weft_datarep *each = datareps; each; each = each->next) {
        int order = each == &external32 ? strcasecmp(name, each->name) : strcmp(name, each->name);
        if (order == 0) {
            *found = each;
            return WEFT_OK;
        }
    }
    return weft_fail(WEFT_ERR_UNSUPPORTED_DATAREP,
                     "'%.128s' is not native, internal, external32 or a registered representation",
                     name);
}

const char *weft_datarep_name(const weft_datarep *datarep) {
    return datarep ? datarep->name : "native";
}

static int register_datarep(bool large, const char *name, weft_callback *read, weft_callback *write,
                            weft_callback *extent, void *state) {
    weft_language language = weft_take_language();
    const weft_datarep *known;
    if (!*name || strlen(name) >= MPI_MAX_DATAREP_STRING)
        return weft_fail(WEFT_ERR_ARG, "datarep must have 1 to %d characters",
                         MPI_MAX_DATAREP_STRING - 1);
    if (weft_datarep_find(name, &known) == WEFT_OK)
        return weft_fail(WEFT_ERR_DUP_DATAREP, "there is already a representation '%s'", name);
    weft_datarep *datarep = weft_alloc(sizeof *datarep);
    *datarep = (weft_datarep){.next = datareps,
                              .large = large,
                              .convert = {read, write},
                              .extent = extent,
                              .state = (MPI_Aint)state,
                              .language = language};
    weft_give_text(datarep->name, sizeof datarep->name, name);
    datareps = datarep;
    return WEFT_OK;
}

static MPI_Datatype for_callback(const weft_datarep *datarep, MPI_Datatype handle) {
    return (MPI_Datatype)weft_callers_handle(WEFT_NUMBER(handle), datarep->language);
}

static int ask_extent(const weft_datarep *datarep, const weft_type *type, MPI_Aint *extent) {
    MPI_Datatype handle = for_callback(datarep, weft_type_handle(type));
    int code;
    if (datarep->language == WEFT_C)
        code = ((MPI_Datarep_extent_function *)datarep->extent)(handle, extent,
                                                                (void *)datarep->state);
    else
        ((fortran_extent_function *)datarep->extent)(&handle, extent, &datarep->state, &code);
    return WEFT_REQUIRE(code == MPI_SUCCESS && *extent > 0, CONVERSION,
                        "'%s' has no extent for MPI_%s", datarep->name, type->name);
}

// Values are stored without alignment, so each is just so many bytes.
static int lay_out_basic(const weft_datarep *datarep, weft_type *type, weft_type **layout) {
    if (type->size == 0) { // a marker of a bound
        *layout = type;
        return WEFT_OK;
    }
    MPI_Aint extent = type->measure[WEFT_IN_EXTERNAL];
    if (datarep != &external32)
        WEFT_TRY(ask_extent(datarep, type->basic, &extent));
    return weft_type_contiguous(extent, &weft_types[WEFT_BYTE], layout);
}

static int lay_out(const weft_datarep *datarep, weft_type *type, int depth, weft_type **layout) {
    const weft_recipe *recipe = weft_recipe_of(type);
    if (!recipe || (recipe->type_count == 0 && type->basic))
        return lay_out_basic(datarep, type, layout);
    if (depth == MOST_NESTING)
        return weft_fail(WEFT_ERR_TYPE,
                         "a type nested more than %d deep needs the native representation",
                         MOST_NESTING);
    WEFT_SCOPED weft_type **types = WEFT_NEW(weft_type *, recipe->type_count);
    int error = WEFT_OK;
    for (int64_t i = 0; i < recipe->type_count && !error; i++) {
        bool repeats = i > 0 && recipe->types[i] == recipe->types[i - 1];
        if (repeats) {
            types[i] = types[i - 1];
            weft_type_hold(types[i]);
        } else {
            error = lay_out(datarep, recipe->types[i], depth + 1, &types[i]);
        }
    }
    if (!error)
        error = weft_recipe_follow(recipe, types, layout);
    if (error)
        *layout = NULL;
    for (int64_t i = 0; i < recipe->type_count; i++)
        weft_type_release(types[i]);
    return error;
}

int weft_datarep_layout(const weft_datarep *datarep, weft_type *type, weft_type **layout) {
    if (datarep)
        return lay_out(datarep, type, 0, layout);
    weft_type_hold(type);
    *layout = type;
    return WEFT_OK;
}

int weft_datarep_measure(const weft_datarep *datarep, weft_type *type, int64_t *size,
                         int64_t *extent) {
    weft_type *layout;
    WEFT_TRY(weft_datarep_layout(datarep, type, &layout));
    *size = layout->size;
    *extent = layout->extent;
    weft_type_release(layout);
    return WEFT_OK;
}

static int call_converter(const weft_datarep *datarep, weft_callback *function, void *base,
                          MPI_Datatype handle, MPI_Count elements, void *stored) {
    void *state = (void *)datarep->state;
    handle = for_callback(datarep, handle);
    if (datarep->language == WEFT_C && datarep->large)
        return ((MPI_Datarep_conversion_function_c *)function)(base, handle, elements, stored, 0,
                                                               state);
    if (datarep->language == WEFT_C)
        return ((MPI_Datarep_conversion_function *)function)(base, handle, elements, stored, 0,
                                                             state);
    int code;
    int small_count = (int)elements;
    void *count = datarep->large ? (void *)&elements : &small_count;
    MPI_Offset position = 0;
    ((fortran_conversion_function *)function)(base, &handle, count, stored, &position,
                                              &datarep->state, &code);
    return code;
}

int64_t weft_datarep_stream_bytes(const weft_datarep *datarep, const weft_type *type, int64_t size,
                                  int64_t stored_bytes) {
    if (datarep == &external32)
        return weft_type_convert(type, stored_bytes, WEFT_IN_EXTERNAL, WEFT_IN_BYTES);
    int64_t grain = type->basic ? type->basic->size : type->size;
    return stored_bytes / (size / (type->size / grain)) * grain;
}

int weft_datarep_convert(const weft_datarep *datarep, bool writing, void *base, weft_type *type,
                         int64_t bytes, void *stored) {
    if (datarep == &external32) {
        weft_external_convert(writing, base, type, bytes, stored);
        return WEFT_OK;
    }
    if (!datarep->convert[writing]) {
        int64_t size, extent;
        WEFT_TRY(weft_datarep_measure(datarep, type, &size, &extent));
        WEFT_TRY(WEFT_REQUIRE(size == type->size, CONVERSION,
                              "'%s' changes the data's size, but has no function to convert it",
                              datarep->name));
        if (writing)
            weft_pack(stored, base, type, 0, bytes);
        else
            weft_unpack(base, type, 0, stored, bytes);
        return WEFT_OK;
    }
    int64_t elements = weft_type_convert(type, bytes, WEFT_IN_BYTES, WEFT_IN_ELEMENTS);
    if (elements > INT_MAX && !datarep->large)
        return weft_fail(WEFT_ERR_VALUE_TOO_LARGE, "so many elements need MPI_Register_datarep_c");
    // An earlier callback may have freed the program's handle.
    weft_type_hold(type);
    MPI_Datatype handle = weft_type_handle(type);
    int code = call_converter(datarep, datarep->convert[writing], base, handle, elements, stored);
    if (!type->predefined)
        weft_type_handle_free(type->owner);
    return WEFT_REQUIRE(code == MPI_SUCCESS, CONVERSION,
                        "the conversion function of '%s' returned %d", datarep->name, code);
}

#include "api/file_datarep.inc"
