#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/processors.h"
#include "base/setting.h"
#include "boot/spawn.h"
#include "control/control.h"
#include "launch/agent/agent.h"
#include "launch/agent/program.h"
#include "launch/agent/tree/login.h"
#include "launch/install.h"
#include "launch/mpiexec/job.h"
#include "launch/mpiexec/stand_in.h"
#include "launch/options/options.h"
#include "modules/modules.h"

static int report(int failure) {
    fprintf(stderr, "mpiexec: %s\n", weft_error_text());
    return weft_exit_status(failure);
}

static bool has_setting(char **settings) {
    for (; settings && *settings; settings++) {
        if (strncmp(*settings, "WEFT_", 5) == 0)
            return true;
    }
    return false;
}

// Finds a wrong policy or module before any rank starts. A child reads the policy as the program
// will, with its environment and plug-ins. A folder that cannot be entered may be on another host,
// so it is for the rank to report.
static int check_policy(const weft_program *program) {
    signal(SIGCHLD, SIG_DFL); // or the child's status would be lost
    pid_t child = fork();
    if (child < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start a process: %m");
    if (!child) {
        weft_modules_register();
        bool ready = !weft_program_environment(program) && !chdir(program->folder ?: ".");
        if (ready && weft_control_prepare())
            _exit(report(WEFT_ERR_INPUT));
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status))
        _exit(WEXITSTATUS(status));
    return WEFT_OK;
}

// A spawner that was bound to its own cores would otherwise confine the new ranks to them too.
static void use_launchers_processors(void) {
    weft_processors allowed;
    pid_t launcher = (pid_t)strtol(weft_setting("WEFT_LAUNCHER", "0"), NULL, 10);
    if (!sched_getaffinity(launcher, sizeof allowed, allowed.sets))
        sched_setaffinity(0, sizeof allowed, allowed.sets);
}

static int launch(bool spawned, int *status) {
    bool shared = has_setting(environ) || has_setting(weft_launch.settings.items);
    for (int i = 0; i < weft_launch.program_count; i++) {
        const weft_program *program = &weft_launch.programs[i];
        if ((shared && i == 0) || has_setting(program->settings.items))
            WEFT_TRY(check_policy(program));
    }
    if (spawned)
        use_launchers_processors();
    else
        unsetenv("WEFT_PARENT");
    WEFT_TRY(weft_map_choose_hosts(&weft_job));
    if (weft_launch.dry_run)
        return weft_map_place_ranks(&weft_job);
    weft_job_outcome outcome;
    WEFT_TRY(weft_job_run(spawned, &outcome));
    *status = outcome.status;
    return WEFT_OK;
}

static bool begins_with(char **words, const char *mark) {
    return *words && !strcmp(*words, mark);
}

static int run_command_line(char **words, int *status) {
    if (begins_with(words, WEFT_AS_AGENT))
        return weft_agent_serve(words + 1);
    if (begins_with(words, WEFT_AS_STAND_IN))
        return weft_stand_in(words + 1, status);
    bool spawned = begins_with(words, WEFT_SPAWNED);
    if (spawned)
        WEFT_TRY(weft_launch_read(words + 1, WEFT_NEXT_PROGRAM));
    else
        WEFT_TRY(weft_launch_read(words, ":"));
    if (weft_launch.version)
        puts("mpiexec (Weft) " WEFT_VERSION);
    else if (weft_launch.help)
        weft_launch_help();
    else
        return launch(spawned, status);
    return WEFT_OK;
}

int main(int count, char **words) {
    int status = 0;
    int failure = run_command_line(words + (count > 0), &status);
    if (failure)
        status = report(failure);
    // What describes the job lasts as long as the process, and is not taken apart first.
    fflush(stdout);
    _exit(status);
}
