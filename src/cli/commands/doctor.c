// Each check tries the real thing. A failure means that jobs will not run; a warning, that they may
// be slow or not run on Weft at all; a note, that something optional is missing.
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/load.h"
#include "base/processors.h"
#include "base/setting.h"
#include "cli/command.h"
#include "engine/channel/adapters.h"
#include "fabric/text.h"
#include "launch/install.h"
#include "launch/proxy/image.h"

static json_t *checks;

static WEFT_PRINTF(3) void report(const char *name, const char *status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *detail = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(
        checks, json_pack("{ss ss so?}", "check", name, "status", status, "detail", detail));
}

// Runs the probe on the given hosts, or else as if on two, and gives all that it printed. Whatever
// the user's settings say, the ranks try their adapters.
static int run_across_hosts(const char *hosts, weft_text *output) {
    WEFT_SCOPED char *mpiexec = weft_format("%s/bin/mpiexec", weft_prefix());
    WEFT_SCOPED char *probe = weft_format("%s/libexec/weft/probe", weft_prefix());
    const char *script =
        "unset WEFT_TRANSPORT WEFT_POLICY WEFT_MIGRATE; exec 2>&1\n"
        "[ -z \"$2\" ] || exec \"$0\" -timeout=90 -stdin=none -hosts=\"$2\" \"$1\"\n"
        "exec \"$0\" -timeout=90 -stdin=none -env WEFT_HOST \"$(uname -n)\" \"$1\" "
        ": -env WEFT_HOST \"$(uname -n)-again\" \"$1\"";
    const char *command[] = {"sh", "-c", script, mpiexec, probe, hosts ?: "", NULL};
    return weft_capture(command, environ, output);
}

static void check_rdma(const char *hosts) {
    static const char notice[] = "weft: this job uses ";
    bool is_here = weft_kernel_has_adapter();
    if (!is_here && !hosts) {
        report("rdma", "note", "this host has no active RDMA port; jobs use TCP between hosts");
        return;
    }
    WEFT_FREED_BY(weft_text_free) weft_text output;
    bool ran = !run_across_hosts(hosts, &output);
    const char *said = strstr(output.rest, notice);
    if (said) {
        said += strlen(notice);
        report("rdma", "warning", "jobs use %.*s", (int)strcspn(said, "\r\n"), said);
    } else if (!ran) {
        said = *output.rest ? output.rest : weft_error_text();
        report("rdma", "warning", "a job that tried it failed: %.*s", (int)strcspn(said, "\r\n"),
               said);
    } else if (hosts) {
        report("rdma", "ok", "it works between these hosts, or none has an active port");
    } else {
        report("rdma", "ok", "two ranks reached each other through this host's adapters");
    }
}

static bool check_job(const char *hosts) {
    WEFT_SCOPED char *mpiexec = weft_format("%s/bin/mpiexec", weft_prefix());
    WEFT_SCOPED char *probe = weft_format("%s/libexec/weft/probe", weft_prefix());
    WEFT_SCOPED char *where = hosts ? weft_format("-hosts=%s", hosts) : weft_copy_text("-n=2");
    const char *command[] = {mpiexec, "-timeout=30", "-stdin=none", where, probe, NULL};
    weft_text output;
    bool ran = !weft_capture(command, environ, &output);
    // The probe prints the faults that it finds itself.
    const char *said = ran || *output.rest ? output.rest : weft_error_text();
    report("job", ran ? "ok" : "failed", "%.*s", (int)strcspn(said, "\r\n"), said);
    return ran;
}

// Where PATH leads for a name, or NULL. The caller frees it.
static char *find_on_path(const char *name, const char *suffix) {
    WEFT_SCOPED char *folders = weft_copy_text(weft_setting("PATH", ""));
    for (char *rest = folders, *folder; (folder = strtok_r(rest, ":", &rest));) {
        WEFT_SCOPED char *path = weft_format("%s/%s%s", folder, name, suffix);
        if (!access(path, X_OK))
            return weft_copy_text(path);
    }
    return NULL;
}

static bool leads_to(const char *path, const char *target) {
    char real[PATH_MAX];
    return path && realpath(path, real) && !strcmp(real, target);
}

static void check_own_command(const char *name) {
    WEFT_SCOPED char *own = weft_format("%s/bin/%s", weft_prefix(), name);
    WEFT_SCOPED char *plain = find_on_path(name, "");
    WEFT_SCOPED char *suffixed = find_on_path(name, ".weft");
    if (leads_to(plain, own))
        report(name, "ok", "%s", plain);
    else if (leads_to(suffixed, own))
        report(name, "ok", "the plain name is not Weft's; use %s", suffixed);
    else
        report(name, "warning", "PATH finds %s; put %s/bin first", plain ?: "none", weft_prefix());
}

static void check_optional(const char *name, int failure, const char *success, const char *use) {
    if (failure)
        report(name, "note", "%s; needed only %s", weft_error_text(), use);
    else
        report(name, "ok", "%s", success);
}

static void check_launcher(const char *name, const char *use) {
    WEFT_SCOPED char *found = find_on_path(name, "");
    check_optional(name, found ? WEFT_OK : weft_fail(WEFT_ERR_SYSTEM, "not on PATH"), found, use);
}

static void check_processors(void) {
    int count = weft_processor_count();
    double quota = weft_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    if (quota < count)
        report("processors", "warning",
               "%d, but a CPU quota allows %g; ranks beyond that sleep when they wait", count,
               quota);
    else
        report("processors", "ok", "%d", count);
}

static void check_single_copy(void) {
    static char sample = 1;
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;)
            pause();
    }
    char copy = 0;
    struct iovec here = {&copy, 1}, there = {&sample, 1};
    if (child > 0 && process_vm_readv(child, &here, 1, &there, 1, 0) == 1)
        report("single-copy", "ok", "ranks may read each other's memory");
    else
        report("single-copy", "note", "process_vm_readv: %m; large messages are copied twice");
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
}

static int run(const weft_arguments *arguments, json_t *result) {
    checks = json_array();
    const char *hosts = weft_option_text(arguments, "hosts", NULL);
    bool healthy = check_job(hosts);
    check_own_command("mpiexec");
    check_own_command("mpicc");
    check_processors();
    check_single_copy();
    check_rdma(hosts);
    check_launcher("ssh", "for other hosts without a batch system");
    check_launcher("srun", "on a Slurm cluster");
    check_optional("pmix", weft_load("pmix", "weft_launcher_pmix", &(const void *){0}),
                   "libpmix loads", "under a PMIx launcher");
    check_optional("hwloc", weft_load("hwloc", "weft_hwloc", &(const void *){0}), "hwloc loads",
                   "to bind ranks, and for levels within a host");
    check_optional("migration", weft_image_try(), "CRIU dumps a process", "to move ranks");

    json_object_set_new(result, "version", json_string(WEFT_VERSION));
    json_object_set_new(result, "prefix", json_string(weft_prefix()));
    json_object_set_new(result, "healthy", json_boolean(healthy));
    json_object_set_new(result, "checks", checks);
    return healthy ? WEFT_OK : weft_fail(WEFT_ERR_SYSTEM, "a trial job failed");
}

const weft_command weft_command_doctor = {
    .name = "doctor",
    .summary = "Check this installation and this host, by running a small job",
    .details = "The job sees your WEFT_* variables, so a bad setting or policy shows here too.",
    .options = (const weft_option[]){{"hosts", "A,B,...", "run the job on these hosts"}, {0}},
    .run = run,
};
