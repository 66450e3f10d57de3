// Memory that MPI allocates for the program, and the kinds of memory that it accepts.
#include "mpi/memory.h"

#include "base/setting.h"
#include "engine/host.h"
#include "engine/memory.h"
#include "mpi/chapter.h"

bool weft_memory_kinds_known(const char *kinds) {
    for (size_t length; *kinds; kinds += length + (kinds[length] == ',')) {
        length = strcspn(kinds, ",");
        size_t name = strcspn(kinds, ",:");
        if (!(name == 3 && !strncmp(kinds, "mpi", 3)) &&
            !(name == 6 && !strncmp(kinds, "system", 6)))
            return false;
    }
    return true;
}

int weft_take_alignment(const weft_info *info, size_t *alignment) {
    const char *hint = weft_info_get(info, "mpi_minimum_memory_alignment");
    uint64_t value = 0;
    if (hint && (weft_parse_bytes(hint, &value) || (value & (value - 1))))
        return weft_fail(WEFT_ERR_INFO_VALUE, "the alignment '%s' is not a power of two", hint);
    *alignment = value;
    return WEFT_OK;
}

// Other ranks on the host can map this memory, so a window over it is as fast as an allocated one.
static int mpi_alloc_mem(MPI_Aint size, const weft_info *info, void **base) {
    size_t alignment = 0;
    void *memory;
    WEFT_TRY(WEFT_NATURAL(size, ARG));
    WEFT_TRY(weft_take_alignment(info, &alignment));
    WEFT_TRY(WEFT_REQUIRE(weft_host.mailbox, OTHER, "MPI is not initialised"));
    WEFT_TRY(weft_memory_alloc((size_t)size, alignment, &memory));
    memcpy(base, &memory, sizeof memory);
    return WEFT_OK;
}

#include "api/memory.inc"
