#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/processors.h"

#include "base/base.h"

// A rank reads its quota during a move, when it may use neither malloc nor streams. A file that
// cannot be read is empty.
static void read_file(const char *path, char *text, size_t room) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, room - 1);
    text[WEFT_MAX(length, 0)] = '\0';
    if (file >= 0)
        close(file);
}

// Reads up to two numbers, and returns how many there were.
static int read_numbers(const char *folder, const char *name, long *first, long *second) {
    char path[2 * PATH_MAX], text[64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    read_file(path, text, sizeof text);
    char *after_first, *after_second;
    *first = strtol(text, &after_first, 10);
    *second = strtol(after_first, &after_second, 10);
    return (after_first != text) + (after_second != after_first);
}

// No limit is written "max" in version 2, and -1 in version 1.
static double quota_of(const char *folder) {
    long quota, period, unused;
    bool found = read_numbers(folder, "cpu.max", &quota, &period) == 2;
    if (!found)
        found = read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused) == 1 &&
                read_numbers(folder, "cpu.cfs_period_us", &period, &unused) == 1;
    return found && quota > 0 && period > 0 ? (double)quota / (double)period : INFINITY;
}

// In a container the path may name folders above the mounted root, which then do not exist.
static double least_quota(const char *mounts, const char *hierarchy, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", mounts, hierarchy, group);
    size_t root = strlen(mounts) + strlen(hierarchy);
    double least = quota_of(folder);
    for (;;) {
        char *slash = strrchr(folder, '/');
        if (!slash || (size_t)(slash - folder) < root)
            return least;
        *slash = '\0';
        least = fmin(least, quota_of(folder));
    }
}

double weft_cpu_quota(const char *membership, const char *mounts) {
    char lines[2 * PATH_MAX];
    read_file(membership, lines, sizeof lines);
    double least = INFINITY;
    for (char *unread = lines; unread;) {
        char *rest = strsep(&unread, "\n");
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = rest;
        if (!group)
            continue;
        if (!*controllers)
            least = fmin(least, least_quota(mounts, "", group));
        while (controllers)
            if (!strcmp(strsep(&controllers, ","), "cpu"))
                least = fmin(least, least_quota(mounts, "/cpu", group));
    }
    return least;
}
