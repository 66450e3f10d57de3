#include "base/processors.h"

#include "base/base.h"

// Reads up to two numbers, and returns how many there were.
static int read_numbers(const char *folder, const char *name, long *first, long *second) {
    WEFT_SCOPED char *path = weft_format("%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    int count = fscanf(file, "%ld %ld", first, second);
    fclose(file);
    return count;
}

// No limit is written "max" in version 2, and -1 in version 1.
static double quota_of(const char *folder) {
    long quota, period, unused;
    if (read_numbers(folder, "cpu.max", &quota, &period) != 2 &&
        (read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused) != 1 ||
         read_numbers(folder, "cpu.cfs_period_us", &period, &unused) != 1))
        return INFINITY;
    return quota > 0 && period > 0 ? (double)quota / (double)period : INFINITY;
}

// In a container the path may name folders above the mounted root, which then do not exist.
static double least_quota(const char *mounts, const char *hierarchy, const char *group) {
    WEFT_SCOPED char *folder = weft_format("%s%s%s", mounts, hierarchy, group);
    size_t root = strlen(mounts) + strlen(hierarchy);
    double least = quota_of(folder);
    for (char *slash; (slash = strrchr(folder, '/')) && (size_t)(slash - folder) >= root;) {
        *slash = '\0';
        least = fmin(least, quota_of(folder));
    }
    return least;
}

double weft_cpu_quota(const char *membership, const char *mounts) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return INFINITY;
    double least = INFINITY;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        if (!*controllers)
            least = fmin(least, least_quota(mounts, "", group));
        while (controllers)
            if (!strcmp(strsep(&controllers, ","), "cpu"))
                least = fmin(least, least_quota(mounts, "/cpu", group));
    }
    fclose(file);
    return least;
}
