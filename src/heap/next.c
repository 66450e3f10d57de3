#include "heap/next.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>

#include "base/valgrind.h"

// False within the look-up itself: an old dlsym calls calloc, and copes if that fails. The first
// allocation comes before there is a second thread.
static bool find_allocator(void) {
    static volatile bool looking;
    if (looking)
        return false;
    looking = true;
    heap_next.malloc = dlsym(RTLD_NEXT, "malloc");
    heap_next.free = dlsym(RTLD_NEXT, "free");
    heap_next.calloc = dlsym(RTLD_NEXT, "calloc");
    heap_next.realloc = dlsym(RTLD_NEXT, "realloc");
    return true;
}

static void *first_malloc(size_t bytes) {
    return find_allocator() ? heap_next.malloc(bytes) : NULL;
}

static void *first_calloc(size_t count, size_t size) {
    return find_allocator() ? heap_next.calloc(count, size) : NULL;
}

static void *first_realloc(void *memory, size_t bytes) {
    return find_allocator() ? heap_next.realloc(memory, bytes) : NULL;
}

static void first_free(void *memory) {
    if (find_allocator())
        heap_next.free(memory);
}

heap_allocator heap_next = {first_malloc, first_calloc, first_realloc, first_free};

void *heap_find_next(void *_Atomic *found, const char *name) {
    if (!*found)
        *found = dlsym(RTLD_NEXT, name);
    return *found;
}

// Whether a function is defined in the same library as `neighbour`. A program that is not
// position-independent has a stub for each function whose address it takes, which defines nothing.
static bool is_beside(const void *function, const void *neighbour) {
    Dl_info own, other;
    const ElfW(Sym) *symbol = NULL;
    if (!dladdr1(function, &own, (void **)&symbol, RTLD_DL_SYMENT) || !dladdr(neighbour, &other))
        return false;
    bool is_stub = symbol && symbol->st_shndx == SHN_UNDEF;
    return is_stub || own.dli_fbase == other.dli_fbase;
}

const char *heap_find_obstacle(void) {
    static const char *const names[] = {"malloc", "calloc", "realloc", "free"};
    if (weft_valgrind_request(WEFT_VALGRIND_RUNNING, NULL, 0))
        return "the program runs under valgrind";
    const void *in_c_library = gnu_get_libc_version();
    for (size_t i = 0; i < WEFT_COUNT(names); i++) {
        bool comes_first = is_beside(dlsym(RTLD_DEFAULT, names[i]), &heap_next);
        if (!comes_first || !is_beside(dlsym(RTLD_NEXT, names[i]), in_c_library))
            return "the program has its own allocator";
    }
    return NULL;
}
