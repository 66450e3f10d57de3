#include "launch/agent/leftovers.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"

static char (*prefixes)[PATH_MAX]; // by kind

int weft_leftovers_start(void) {
    prefixes = mmap(NULL, WEFT_LEFTOVER_KINDS * sizeof *prefixes, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return prefixes == MAP_FAILED ? weft_fail(WEFT_ERR_SYSTEM, "cannot start: %m") : WEFT_OK;
}

void weft_leftovers_expect(weft_leftover kind, const char *prefix) {
    snprintf(prefixes[kind], sizeof prefixes[kind], "%s", prefix);
}

static void remove_entry(int parent, const char *name) {
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *files = folder < 0 ? NULL : fdopendir(folder);
    if (!files) {
        unlinkat(parent, name, 0);
        return;
    }
    for (struct dirent *file = readdir(files); file; file = readdir(files))
        unlinkat(folder, file->d_name, 0);
    closedir(files);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static void remove_matching(const char *prefix, const char *sequel) {
    WEFT_SCOPED char *folder = weft_format("%s%s", prefix, sequel);
    char *slash = strrchr(folder, '/');
    if (!slash)
        return;
    *slash = '\0';
    const char *start = slash + 1;
    DIR *entries = opendir(*folder ? folder : "/");
    if (!entries)
        return;
    for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        if (!strncmp(entry->d_name, start, strlen(start)))
            remove_entry(dirfd(entries), entry->d_name);
    }
    closedir(entries);
}

void weft_leftovers_remove(const char *sequel) {
    for (int kind = 0; kind < WEFT_LEFTOVER_KINDS; kind++) {
        if (*prefixes[kind])
            remove_matching(prefixes[kind], sequel);
    }
}
