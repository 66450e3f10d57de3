// Each check tries the real thing. A failure means that jobs will not run; a warning, that they may
// be slow or not run on Weft at all; a note, that something optional is missing.
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/load.h"
#include "base/processors.h"
#include "base/setting.h"
#include "base/words.h"
#include "cli/command.h"
#include "cli/install.h"
#include "cli/keeper/image.h"

static WEFT_PRINTF(4) void report(json_t *checks, const char *name, const char *status,
                                  const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *detail = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(
        checks, json_pack("{ss ss so?}", "check", name, "status", status, "detail", detail));
}

// Leaves the first line of the command's output, and returns whether the command succeeded.
static bool run_command(char *const *command, char *line, int room) {
    int output[2], status = 1;
    pid_t child;
    if (pipe2(output, O_CLOEXEC))
        return false;
    int error = weft_start_program(command, environ, (int[]){-1, output[1], output[1]}, &child);
    close(output[1]);

    FILE *stream = fdopen(output[0], "r");
    if (!fgets(line, room, stream) && error)
        snprintf(line, room, "%s", weft_error_text());
    line[strcspn(line, "\r\n")] = '\0';
    while (fgetc(stream) != EOF)
        continue;
    fclose(stream);
    return !error && waitpid(child, &status, 0) == child && status == 0;
}

static bool check_job(json_t *checks, const char *hosts) {
    char *mpiexec = weft_format("%s/bin/mpiexec", weft_prefix());
    char *probe = weft_format("%s/libexec/weft/probe", weft_prefix());
    char *where = hosts ? weft_format("-hosts=%s", hosts) : weft_copy_text("-n=2");
    char line[1024] = "it printed nothing";
    bool ran = run_command((char *[]){mpiexec, "-timeout=30", "-stdin=none", where, probe, NULL},
                           line, sizeof line);
    report(checks, "job", ran ? "ok" : "failed", "%s", line);
    free(mpiexec);
    free(probe);
    free(where);
    return ran;
}

static bool find_on_path(const char *name, char path[PATH_MAX]) {
    for (const char *folder = weft_setting("PATH", ""); *folder; folder += strspn(folder, ":")) {
        int length = (int)strcspn(folder, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length, folder, name);
        if (!access(path, X_OK))
            return true;
        folder += length;
    }
    return false;
}

// Whether PATH leads to Weft's own command under `name` and `suffix`. `found` is where it leads.
static bool finds_own(const char *name, const char *suffix, char found[PATH_MAX]) {
    char real[PATH_MAX];
    char *own = weft_format("%s/bin/%s", weft_prefix(), name);
    char *typed = weft_format("%s%s", name, suffix);
    bool exists = find_on_path(typed, found);
    bool same = exists && realpath(found, real) && !strcmp(real, own);
    if (!exists)
        snprintf(found, PATH_MAX, "none");
    free(own);
    free(typed);
    return same;
}

static void check_own_command(json_t *checks, const char *name) {
    char plain[PATH_MAX], suffixed[PATH_MAX];
    if (finds_own(name, "", plain))
        report(checks, name, "ok", "%s", plain);
    else if (finds_own(name, ".weft", suffixed))
        report(checks, name, "ok", "the plain name is not Weft's; use %s", suffixed);
    else
        report(checks, name, "warning", "PATH finds %s; put %s/bin first", plain, weft_prefix());
}

static void check_launcher(json_t *checks, const char *name, const char *use) {
    char found[PATH_MAX];
    if (find_on_path(name, found))
        report(checks, name, "ok", "%s", found);
    else
        report(checks, name, "note", "not on PATH; needed only %s", use);
}

static void check_pmix(json_t *checks) {
    const void *launcher;
    if (weft_load("pmix", "weft_launcher_pmix", &launcher))
        report(checks, "pmix", "note", "%s; needed only under a PMIx launcher", weft_error_text());
    else
        report(checks, "pmix", "ok", "libpmix loads");
}

static void check_migration(json_t *checks) {
    if (weft_image_try())
        report(checks, "migration", "note", "%s; needed only to move ranks", weft_error_text());
    else
        report(checks, "migration", "ok", "CRIU dumps a process");
}

static void check_processors(json_t *checks) {
    int count = weft_processor_count();
    double quota = weft_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    if (quota < count)
        report(checks, "processors", "warning",
               "%d, but a CPU quota allows %g; ranks beyond that sleep when they wait", count,
               quota);
    else
        report(checks, "processors", "ok", "%d", count);
}

static void check_single_copy(json_t *checks) {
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
        report(checks, "single-copy", "ok", "ranks may read each other's memory");
    else
        report(checks, "single-copy", "note",
               "process_vm_readv: %m; large messages are copied twice");
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
}

static int run(const weft_arguments *arguments, json_t *result) {
    json_t *checks = json_array();
    bool healthy = check_job(checks, weft_option_text(arguments, "hosts", NULL));
    check_own_command(checks, "mpiexec");
    check_own_command(checks, "mpicc");
    check_processors(checks);
    check_single_copy(checks);
    check_launcher(checks, "mpiexec.hydra", "for other hosts without Slurm");
    check_launcher(checks, "srun", "on a Slurm cluster");
    check_pmix(checks);
    check_migration(checks);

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
