#include "base/load.h"

#include <dlfcn.h>
#include <libgen.h>

static char library[PATH_MAX];
static const char *folder = ".";

// The loader's path may be relative, so it is resolved before the program can change its folder.
__attribute__((constructor)) static void find_folder(void) {
    Dl_info self;
    if (dladdr(library, &self) && realpath(self.dli_fname, library))
        folder = dirname(library);
}

const char *weft_library_folder(void) {
    return folder;
}

int weft_load(const char *part, const char *symbol, const void **address) {
    WEFT_SCOPED char *path = weft_format("%s/weft/%s.so", folder, part);
    void *object = dlopen(path, RTLD_NOW);
    *address = object ? dlsym(object, symbol) : NULL;
    return *address ? WEFT_OK : weft_fail(WEFT_ERR_SYSTEM, "%s", dlerror());
}
