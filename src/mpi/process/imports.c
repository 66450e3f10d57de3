#include "mpi/process/imports.h"

#include <link.h>
#include <string.h>

#include "base/base.h"

typedef struct {
    const char *start;
    size_t bytes;
} string_table;

static string_table read_dynamic_section(const ElfW(Dyn) * entry, uintptr_t base) {
    string_table names = {0};
    for (; entry->d_tag != DT_NULL; entry++) {
        uintptr_t value = entry->d_un.d_ptr;
        if (entry->d_tag == DT_STRTAB) // which the loader relocates on some processors only
            names.start = (const char *)(value < base ? base + value : value);
        if (entry->d_tag == DT_STRSZ)
            names.bytes = value;
    }
    return names;
}

// The executable comes first, so this stops the iteration.
static int find_names(struct dl_phdr_info *object, size_t size, void *names) {
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const void *segment = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            *(string_table *)names = read_dynamic_section(segment, object->dlpi_addr);
    }
    return true;
}

bool weft_program_imports(const char *text) {
    string_table names = {0};
    dl_iterate_phdr(find_names, &names);
    for (size_t at = 0; names.start && at < names.bytes; at += strlen(names.start + at) + 1)
        if (strcasestr(names.start + at, text))
            return true;
    return false;
}
