#include "engine/rma/mapping.h"

#include "engine/core/identity.h"
#include "engine/host/host.h"
#include "engine/host/memory.h"

// What is kept costs address space and page tables, but none of the file's pages.
enum { MOST_KEPT = 32, LONGEST_KEPT = 64 << 20 };

typedef struct {
    char *memory; // NULL if the entry is free
    uint64_t offset;
    size_t bytes;
} mapping;

static mapping kept[MOST_KEPT];

char *weft_mapping_open(uint64_t offset, size_t bytes) {
    char *memory = NULL;
    for (mapping *old = kept; old < kept + MOST_KEPT; old++) {
        if (old->memory && old->offset == offset && old->bytes == bytes) {
            memory = old->memory;
            old->memory = NULL;
            return memory;
        }
    }
    return weft_memory_map(offset, bytes, 0, &memory) ? NULL : memory;
}

// A rank that can move keeps none, since its image would hold them.
void weft_mapping_close(char *memory, uint64_t offset, size_t bytes) {
    static unsigned closed;
    if (bytes > LONGEST_KEPT || weft_job_can_move() || weft_host.may_fail_to_map) {
        weft_memory_unmap(memory, bytes);
        return;
    }
    mapping *oldest = &kept[closed++ % MOST_KEPT];
    if (oldest->memory)
        weft_memory_unmap(oldest->memory, oldest->bytes);
    *oldest = (mapping){memory, offset, bytes};
}
