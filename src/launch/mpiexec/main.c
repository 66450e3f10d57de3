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
#include "boot/boot.h"
#include "boot/spawn.h"
#include "control/control.h"
#include "launch/mpiexec/job.h"
#include "launch/mpiexec/launch.h"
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

static int launch(bool spawned) {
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
    bool elsewhere;
    WEFT_TRY(weft_deal_ranks(&elsewhere));
    if (spawned || !elsewhere)
        WEFT_TRY(weft_guard_start(spawned));
    return elsewhere ? weft_hand_over() : weft_supervise();
}

static int run_command_line(char **words, bool as_rank) {
    bool spawned = *words && !strcmp(*words, WEFT_SPAWNED);
    bool written_by_weft = as_rank || spawned; // and so the first word is its mark
    if (written_by_weft)
        WEFT_TRY(weft_launch_read(words + 1, WEFT_NEXT_PROGRAM));
    else
        WEFT_TRY(weft_launch_read(words, ":"));
    if (weft_launch.version)
        puts("mpiexec (Weft) " WEFT_VERSION);
    else if (weft_launch.help)
        weft_launch_help();
    else
        return as_rank ? weft_become_rank() : launch(spawned);
    return WEFT_OK;
}

int main(int count, char **words) {
    bool as_rank = count > 1 && !strcmp(words[1], WEFT_AS_RANK);
    int failure = run_command_line(words + (count > 0), as_rank);
    int status = failure ? report(failure) : weft_run.status;
    if (failure && as_rank)
        weft_boot_give_up(status);
    // What describes the job lasts as long as the process, and is not taken apart first.
    fflush(stdout);
    _exit(status);
}
