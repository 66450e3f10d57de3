// Copying from and to the memory of another rank on this host: through the kernel if it is private,
// and through a mapping of this rank's own if it lies in the host's file.
#pragma once

#include "base/base.h"

// What a peer on this host calls these bytes of this rank's. If it can map them, as it can what
// MPI_Alloc_mem gives, that has the bit WEFT_IN_FILE.
#define WEFT_IN_FILE ((uint64_t)1 << 63)
uint64_t weft_cross_memory_address(int peer, const void *local, size_t bytes);
void weft_cross_memory_drop_views(void);

// The WEFT_VIEW_REACH bytes from an offset in the host's file, or NULL if they cannot be mapped.
// The pointer is good until the next call of a function in this header, or the next progress.
enum { WEFT_VIEW_REACH = 256 << 10 };
const char *weft_cross_memory_view(uint64_t offset);

// Copies from or to such an address without its owner's help. Only a read may name this rank.
// False if the system forbids it or an address is bad; some bytes may then have been copied.
bool weft_cross_memory_copy(int peer, void *local, uint64_t remote, size_t bytes, bool writing);
