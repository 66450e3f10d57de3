// Array sections, which mpi_f08 passes by descriptor.
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/copy.h"
#include "base/error.h"
#include "mpi/entry/foreign.h"
#include "mpi/fortran/binding.h"

enum { MOST_AXES = 15 };

// As gfortran has laid it out since version 8.
typedef struct weft_descriptor {
    char *base;
    ptrdiff_t offset;
    size_t element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span; // the bytes in a stride of 1; more than an element in an array of components
    struct {
        ptrdiff_t stride, lower, upper;
    } axes[];
} weft_descriptor;

static ptrdiff_t extent(const weft_descriptor *array, int axis) {
    return array->axes[axis].upper - array->axes[axis].lower + 1;
}

static ptrdiff_t stride(const weft_descriptor *array, int axis) {
    return array->axes[axis].stride * WEFT_MAX(array->span, (ptrdiff_t)array->element_bytes);
}

// The elements under the first `axes` axes.
static ptrdiff_t elements(const weft_descriptor *array, int axes) {
    return axes ? elements(array, axes - 1) * WEFT_MAX(extent(array, axes - 1), 0) : 1;
}

weft_section weft_section_of(const weft_descriptor *array, bool changed) {
    weft_section section = {array, array->base, .contiguous = true, .changed = changed};
    ptrdiff_t expected = (ptrdiff_t)array->element_bytes;
    for (int axis = 0; axis < array->rank; expected *= extent(array, axis++))
        section.contiguous &= extent(array, axis) == 1 || stride(array, axis) == expected;
    section.contiguous |= !elements(array, array->rank); // empty, or of assumed size
    if (section.base == &MPIR_F08_MPI_BOTTOM)
        section.base = MPI_BOTTOM;
    else if (section.base == &MPIR_F08_MPI_IN_PLACE)
        section.base = MPI_IN_PLACE;
    else if (section.base == &WEFT_F08(buffer_automatic))
        section.base = MPI_BUFFER_AUTOMATIC;
    return section;
}

// Returns where it stopped in `packed`.
static char *move(const weft_descriptor *array, int axes, char *place, char *packed, bool out) {
    if (!axes) {
        weft_copy(out ? place : packed, out ? packed : place, array->element_bytes);
        return packed + array->element_bytes;
    }
    for (ptrdiff_t index = 0; index < extent(array, axes - 1); index++)
        packed = move(array, axes - 1, place + index * stride(array, axes - 1), packed, out);
    return packed;
}

void weft_section_copy(weft_section *section) {
    const weft_descriptor *array = section->descriptor;
    if (section->contiguous)
        return;
    section->copy = weft_alloc(elements(array, array->rank) * array->element_bytes + 1);
    section->base = section->copy;
    move(array, array->rank, array->base, section->copy, false);
}

void weft_section_end(weft_section *section) {
    const weft_descriptor *array = section->descriptor;
    if (section->own_type)
        PMPI_Type_free(&section->type);
    if (section->copy && section->changed)
        move(array, array->rank, array->base, section->copy, true);
    free(section->copy);
}

static void end_kept(void *section) {
    weft_section_end(section);
    free(section);
}

void weft_section_end_later(weft_section *section, MPI_Request *request) {
    if (!section->copy || !request) {
        free(section->copy);
        return;
    }
    const weft_descriptor *array = section->descriptor; // which is on the caller's stack
    size_t bytes = sizeof *array + array->rank * sizeof *array->axes;
    weft_section *kept = weft_alloc(sizeof *kept + bytes);
    *kept = *section;
    kept->descriptor = memcpy(kept + 1, array, bytes);
    weft_request_append(request, end_kept, kept);
}

// The first `count` of `type` in the section: so many whole slabs of the last axis, then of the one
// before it, and so on down to part of an element.
static MPI_Datatype describe(const weft_descriptor *array, MPI_Count count, MPI_Datatype type,
                             MPI_Count per_element) {
    MPI_Datatype slabs[MOST_AXES + 1], parts[MOST_AXES + 1] = {type}, whole;
    MPI_Count lengths[MOST_AXES + 1], offsets[MOST_AXES + 1], offset = 0;
    PMPI_Type_contiguous_c(per_element, type, &slabs[0]);
    for (int axis = 0; axis < array->rank; axis++)
        PMPI_Type_create_hvector_c(extent(array, axis), 1, stride(array, axis), slabs[axis],
                                   &slabs[axis + 1]);
    for (int axis = array->rank - 1, part = 0; axis >= 0; axis--, part++) {
        MPI_Count each = elements(array, axis) * per_element;
        PMPI_Type_create_hvector_c(count / each, 1, stride(array, axis), slabs[axis], &parts[part]);
        lengths[part] = 1;
        offsets[part] = offset;
        offset += count / each * stride(array, axis);
        count %= each;
    }
    parts[array->rank] = type;
    lengths[array->rank] = count;
    offsets[array->rank] = offset;
    PMPI_Type_create_struct_c(array->rank + 1, lengths, offsets, parts, &whole);
    PMPI_Type_commit(&whole);
    for (int axis = 0; axis < array->rank; axis++) {
        PMPI_Type_free(&slabs[axis + 1]);
        PMPI_Type_free(&parts[axis]);
    }
    PMPI_Type_free(&slabs[0]);
    return whole;
}

int weft_section_describe(weft_section *section, MPI_Count count, MPI_Datatype type) {
    const weft_descriptor *array = section->descriptor;
    MPI_Count bytes = (MPI_Count)array->element_bytes, size, lower, span;
    section->count = count;
    section->type = type;
    if (section->contiguous || count <= 0)
        return 0;
    if (PMPI_Type_size_c(type, &size) || PMPI_Type_get_extent_c(type, &lower, &span) || span <= 0 ||
        lower || count > elements(array, array->rank) * bytes / span)
        return 1;
    if (bytes % span == 0)
        section->type = describe(array, count, type, bytes / span);
    else if (size == span)
        section->type = describe(array, count * size, MPI_BYTE, bytes);
    else
        return 1;
    section->count = 1;
    section->own_type = true;
    return 0;
}

int weft_section_refuse(const char *call) {
    return weft_raise_foreign(weft_fail(WEFT_ERR_BUFFER,
                                        "the array section is too small, or has gaps that this "
                                        "call cannot describe: pass a contiguous array"),
                              call);
}
