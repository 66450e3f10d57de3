#include "cli/install.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/setting.h"

const char *weft_prefix(void) {
    static char path[PATH_MAX];
    static const char *prefix;
    if (!prefix) {
        if (!realpath("/proc/self/exe", path))
            weft_panic("cannot find where Weft is installed: /proc/self/exe: %m");
        prefix = dirname(dirname(path));
    }
    return prefix;
}

int weft_redirect(void) {
    char *path = weft_format("%s/lib", weft_prefix());
    int failure = setenv("LD_LIBRARY_PATH", path, true);
    free(path);
    return failure ? weft_fail(WEFT_ERR_SYSTEM, "cannot set the environment: %m") : WEFT_OK;
}
