// MPI_Pack and its kin. Packed data is the type's stream, with no header.
#include "mpi/chapter.h"

static int check_external(const char *name) {
    WEFT_TRY(WEFT_NEED(name));
    return WEFT_REQUIRE(strcmp(name, "external32") == 0, UNSUPPORTED_DATAREP,
                        "datarep is '%s', not 'external32'", name);
}

static int packed_size(bool external, int64_t count, const weft_type *type, int64_t *bytes) {
    int64_t size = external ? weft_external_size(type) : type->size;
    return WEFT_REQUIRE(!__builtin_mul_overflow(count, size, bytes), COUNT,
                        "the data would take more than 2^63 bytes");
}

static int check_room(const void *packed, int64_t size, int64_t position, int64_t bytes) {
    WEFT_TRY(WEFT_NATURAL(size, ARG));
    WEFT_TRY(WEFT_NATURAL(position, ARG));
    if (bytes && bytes > size - position)
        return weft_fail(WEFT_ERR_TRUNCATE,
                         "%lld bytes at position %lld pass the end of a buffer of %lld",
                         (long long)bytes, (long long)position, (long long)size);
    return WEFT_REQUIRE(packed || !bytes, BUFFER, "the packed buffer is NULL");
}

static int pack(bool external, const void *base, int64_t count, const weft_type *type, void *packed,
                int64_t size, int64_t *position) {
    int64_t bytes;
    WEFT_TRY(packed_size(external, count, type, &bytes));
    WEFT_TRY(check_room(packed, size, *position, bytes));
    if (external)
        weft_external_pack(weft_address(packed, *position), base, type, count * type->size);
    else
        weft_pack(weft_address(packed, *position), base, type, 0, bytes);
    *position += bytes;
    return WEFT_OK;
}

static int unpack(bool external, const void *packed, int64_t size, int64_t *position, void *base,
                  int64_t count, const weft_type *type) {
    int64_t bytes;
    WEFT_TRY(packed_size(external, count, type, &bytes));
    WEFT_TRY(check_room(packed, size, *position, bytes));
    if (external)
        weft_external_unpack(base, type, count * type->size, weft_address(packed, *position));
    else
        weft_unpack(base, type, 0, weft_address(packed, *position), bytes);
    *position += bytes;
    return WEFT_OK;
}

#include "api/type_pack.inc"
