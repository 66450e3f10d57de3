// CPU quotas are read from mock cgroup trees of both versions.
#include "base/processors.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

static void put(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

static double quota_for(const char *membership) {
    put("membership", membership);
    return weft_cpu_quota("membership", ".");
}

int main(void) {
    static const char *const folders[] = {"job", "job/step", "cpu", "cpu/docker"};
    static const char *const files[][2] = {
        {"job/cpu.max", "150000 100000\n"},         {"job/step/cpu.max", "max 100000\n"},
        {"cpu/cpu.cfs_quota_us", "-1\n"},           {"cpu/cpu.cfs_period_us", "100000\n"},
        {"cpu/docker/cpu.cfs_quota_us", "50000\n"}, {"cpu/docker/cpu.cfs_period_us", "100000\n"}};
    char root[] = "quota-XXXXXX";
    CHECK(mkdtemp(root) && !chdir(root));
    for (int i = 0; i < 4; i++)
        CHECK(!mkdir(folders[i], 0700));
    for (int i = 0; i < 6; i++)
        put(files[i][0], files[i][1]);

    CHECK(quota_for("0::/job/step\n") == 1.5);
    CHECK(isinf(quota_for("0::/\n")));
    CHECK(quota_for("3:cpuset:/job\n2:cpu,cpuacct:/docker/gone\n0::/\n") == 0.5);
    CHECK(isinf(quota_for("2:cpu:/\n3:cpuset:/docker\nnonsense\n")));
    CHECK(isinf(weft_cpu_quota("absent", ".")));

    for (int i = 0; i < 6; i++)
        CHECK(!remove(files[i][0]));
    for (int i = 3; i >= 0; i--)
        CHECK(!remove(folders[i]));
    CHECK(!remove("membership") && !chdir("..") && !remove(root));
    return 0;
}
