// Memory that MPI allocates for the program, and the kinds of memory that it accepts.
#include "engine/host/memory.h"

#include <string.h>

#include "base/error.h"
#include "base/setting.h"
#include "engine/host/heap.h"
#include "engine/host/host.h"
#include "mpi/chapter.h"
#include "mpi/entry/argument.h"
#include "mpi/info.h"

// It is here rather than in libweft, which Weft's own commands load too.
__attribute__((constructor)) static void find_heap(int count, char **words) {
    (void)count;
    weft_heap_restart_if_missing(words);
}

void weft_give_memory_kinds(weft_info *info) {
    weft_info_set(info, "mpi_memory_alloc_kinds", "mpi,system");
}

static bool are_known(const char *kinds) {
    for (size_t length; *kinds; kinds += length + (kinds[length] == ',')) {
        length = strcspn(kinds, ",");
        size_t name = strcspn(kinds, ",:");
        if (!(name == 3 && !strncmp(kinds, "mpi", 3)) &&
            !(name == 6 && !strncmp(kinds, "system", 6)))
            return false;
    }
    return true;
}

void weft_keep_memory_kinds(const weft_info *info, weft_info *kept) {
    const char *kinds = weft_info_get(info, "mpi_assert_memory_alloc_kinds");
    if (kinds && are_known(kinds))
        weft_info_set(kept, "mpi_assert_memory_alloc_kinds", kinds);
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
