#include "base/load.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/base.h"

static char library[PATH_MAX];
const char *weft_library_folder = ".";

// The loader's path may be relative, so it is resolved before the program can change its folder.
__attribute__((constructor)) static void find_folder(void) {
    Dl_info self;
    if (dladdr(library, &self) && realpath(self.dli_fname, library))
        weft_library_folder = dirname(library);
}

int weft_load(const char *part, const char *symbol, const void **address) {
    WEFT_SCOPED char *path = weft_format("%s/weft/%s.so", weft_library_folder, part);
    *address = NULL;
    if (access(path, F_OK) && errno == ENOENT)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "this Weft was built without its part '%s', for want of a library; see "
                         "Requirements in installing.md",
                         part);
    void *object = dlopen(path, RTLD_NOW);
    *address = object ? dlsym(object, symbol) : NULL;
    return *address ? WEFT_OK : weft_fail(WEFT_ERR_SYSTEM, "%s", dlerror());
}
