// MPI_Pack and its kin. Packed data is the type's stream, with no header.
#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "mpi/chapter.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"

static int packed_size(bool external, int64_t count, const weft_type *type, int64_t *bytes) {
    int64_t size = external ? type->measure[WEFT_IN_EXTERNAL] : type->size;
    return WEFT_REQUIRE(!__builtin_mul_overflow(count, size, bytes), COUNT,
                        "the data would take more than 2^63 bytes");
}

// Moves `count` elements to or from the packed buffer, and the position past them.
static int move(bool packing, bool external, const void *base, int64_t count, const weft_type *type,
                const void *packed, int64_t size, int64_t *next) {
    int64_t bytes, position = *next;
    WEFT_TRY(packed_size(external, count, type, &bytes));
    WEFT_TRY(WEFT_NATURAL(size, ARG));
    WEFT_TRY(WEFT_NATURAL(position, ARG));
    // MPICH unpacks as much as there is.
    if (!WEFT_STRICT && !packing && !external && position <= size)
        bytes = WEFT_MIN(bytes, size - position);
    if (bytes && bytes > size - position)
        return weft_fail(WEFT_ERR_TRUNCATE,
                         "%lld bytes at position %lld pass the end of a buffer of %lld",
                         (long long)bytes, (long long)position, (long long)size);
    WEFT_TRY(WEFT_REQUIRE(packed || !bytes, BUFFER, "the packed buffer is NULL"));
    char *place = weft_address(packed, position);
    if (external)
        weft_external_convert(packing, (void *)base, type, count * type->size, place);
    else if (packing)
        weft_pack(place, base, type, 0, bytes);
    else
        weft_unpack((void *)base, type, 0, place, bytes);
    *next += bytes;
    return WEFT_OK;
}

#include "api/type_pack.inc"
