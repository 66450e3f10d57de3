// Memory for programs that other ranks on the host can map: what MPI_Alloc_mem and windows hand
// out. It comes from the host's file in whole pages, so that it can be remapped in place. Where a
// limit on the size of files leaves no room there, it is private memory.
#pragma once

#include "base/error.h"

// `alignment` is a power of two, or zero. The result is aligned to a cache line at least.
int weft_memory_alloc(size_t bytes, size_t alignment, void **memory);

// Fails with WEFT_ERR_BASE if `memory` did not come from weft_memory_alloc.
int weft_memory_free(void *memory);

// Gives back the freed blocks that are being kept for reuse.
void weft_memory_trim(void);

// Where a range lies in the host's file, or zero if it does not wholly lie there. It also
// knows the blocks of the shared heap (engine/host/heap.h).
uint64_t weft_memory_offset(const void *memory, size_t bytes);

// Fails unless the host could ever hold so much. Its file is sparse, and would not refuse.
int weft_memory_check(size_t bytes);

// Call `callback` for each region of the file that holds such memory, or for each of which some is
// not freed. It may change the offset.
typedef void weft_memory_callback(char *start, size_t bytes, uint64_t *offset);
void weft_memory_each(weft_memory_callback *callback);
void weft_memory_each_in_use(weft_memory_callback *callback);

// Like weft_host_map and munmap, but from any byte, and with a choice of alignment for
// the page that holds it. An offset of zero gives private memory.
int weft_memory_map(uint64_t offset, size_t bytes, size_t alignment, char **memory);
void weft_memory_unmap(char *memory, size_t bytes);

// Address space, to be mapped over, where the huge pages of the file from `offset` would stay
// huge; or NULL.
void *weft_memory_place_for(uint64_t offset, size_t bytes);
