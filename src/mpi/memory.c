// Memory that MPI allocates for the program, and the kinds of memory that it accepts.
#include "base/setting.h"
#include "mpi/chapter.h"

bool weft_memory_kinds_known(const char *kinds) {
    for (size_t length; *kinds; kinds += length + (kinds[length] == ',')) {
        length = strcspn(kinds, ",");
        size_t name = strcspn(kinds, ",:");
        if (!(name == 3 && !strncmp(kinds, "mpi", 3)) && !(name == 6 && !strncmp(kinds, "system", 6)))
            return false;
    }
    return true;
}

static int mpi_alloc_mem(MPI_Aint bytes, const weft_info *info, void **base) {
    const char *hint = weft_info_get(info, "mpi_minimum_memory_alignment");
    uint64_t alignment = 0;
    WEFT_TRY(WEFT_NATURAL(bytes, ARG));
    if (hint && (weft_parse_bytes(hint, &alignment) || (alignment & (alignment - 1))))
        return weft_fail(WEFT_ERR_INFO_VALUE, "the alignment '%s' is not a power of two", hint);
    void *memory;
    if (posix_memalign(&memory, WEFT_MAX(alignment, WEFT_LINE), WEFT_MAX(bytes, 1)))
        return weft_fail(WEFT_ERR_NO_MEM, "%lld bytes cannot be allocated", (long long)bytes);
    memcpy(base, &memory, sizeof memory);
    return WEFT_OK;
}

#include "api/memory.inc"
