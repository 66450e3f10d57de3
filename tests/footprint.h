// What this process holds, for tests that it does not grow.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"
#include "malloc_use.h"

typedef struct {
    long resident, heap, page_tables, shared_file; // bytes
    long descriptors, mappings;
} footprint;

static inline long kilobytes_in(const char *path, const char *key) {
    char line[256];
    long kilobytes = -1;
    FILE *status = fopen(path, "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, key, strlen(key)))
            kilobytes = atol(line + strlen(key));
    fclose(status);
    CHECK(kilobytes >= 0);
    return kilobytes;
}

static inline long count_mappings(void) {
    long lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int next; (next = getc(maps)) != EOF;)
        lines += next == '\n';
    fclose(maps);
    return lines;
}

// Counts them, and finds among them the file that the host's ranks share.
static inline void measure_descriptors(footprint *now) {
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        char target[64] = "";
        struct stat file;
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0)
            continue;
        now->descriptors++;
        if (!strncmp(target, "/memfd:weft ", 12) && !fstat(atoi(entry->d_name), &file))
            now->shared_file = file.st_blocks * 512;
    }
    closedir(folder);
    CHECK(now->shared_file > 0);
}

static inline footprint measure_footprint(void) {
    footprint now = {.resident = 1024 * kilobytes_in("/proc/self/status", "VmRSS:"),
                     .heap = malloc_bytes_in_use(),
                     .page_tables = 1024 * kilobytes_in("/proc/self/status", "VmPTE:"),
                     .mappings = count_mappings()};
    measure_descriptors(&now);
    return now;
}
