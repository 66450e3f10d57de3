#include "cli/redirect/allocator.h"

#include "base/base.h"

// Asks how far the storage is from the thread's pointer, so the loader has to give it a place.
#if defined(__x86_64__)
enum { DISTANCE_RELOCATION = R_X86_64_TPOFF64 };
#elif defined(__aarch64__)
enum { DISTANCE_RELOCATION = R_AARCH64_TLS_TPREL };
#else
enum { DISTANCE_RELOCATION = 0 }; // which does nothing
#endif

// The library's table is read-only and full, so the loader is shown a longer copy.
void weft_fix_storage_in_place(const struct link_map *library) {
    static ElfW(Rela) copies[8192]; // jemalloc has some 1,300
    static size_t used;
    static ElfW(Addr) distance;

    ElfW(Dyn) *table = NULL, *bytes = NULL;
    for (ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_STATIC_TLS))
            return;
        if (entry->d_tag == DT_RELA)
            table = entry;
        if (entry->d_tag == DT_RELASZ)
            bytes = entry;
    }
    // The loader has made the address absolute, unless it could not write to the section.
    if (!table || !bytes || table->d_un.d_ptr < library->l_addr)
        return;
    size_t count = bytes->d_un.d_val / sizeof copies[0];
    if (count >= WEFT_COUNT(copies) - used)
        return;

    const ElfW(Rela) *original = (const ElfW(Rela) *)table->d_un.d_ptr;
    table->d_un.d_ptr = (ElfW(Addr)) & copies[used];
    for (size_t i = 0; i < count; i++)
        copies[used++] = original[i];
    // With no symbol, it concerns the library's own storage.
    copies[used++] = (ElfW(Rela)){.r_offset = (ElfW(Addr)) & distance - library->l_addr,
                                  .r_info = DISTANCE_RELOCATION};
    bytes->d_un.d_val += sizeof copies[0];
}
