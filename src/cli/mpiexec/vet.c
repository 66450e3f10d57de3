#include "cli/mpiexec/vet.h"

#include <sys/wait.h>

#include "cli/mpiexec/program.h"
#include "control/control.h"
#include "modules/modules.h"

static bool has_setting(char **settings) {
    for (; settings && *settings; settings++) {
        if (!strncmp(*settings, "WEFT_", 5))
            return true;
    }
    return false;
}

// A folder that cannot be entered may be on another host, so it is for the rank to report.
static _Noreturn void read_policy(const weft_launch *launch, const weft_program *program,
                                  int report) {
    weft_modules_register();
    if (weft_program_environment(launch, program) || (program->folder && chdir(program->folder)) ||
        !weft_control_prepare())
        _exit(0);
    _exit(write(report, weft_error_text(), strlen(weft_error_text())) < 0);
}

// In a child, since it changes the environment and may load plug-ins.
static int vet(const weft_launch *launch, const weft_program *program) {
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (child < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start a process: %m");
    if (!child)
        read_policy(launch, program, ends[1]);
    close(ends[1]);
    char message[1024];
    ssize_t length = read(ends[0], message, sizeof message);
    close(ends[0]);
    waitpid(child, NULL, 0);
    return length > 0 ? weft_fail(WEFT_ERR_INPUT, "%.*s", (int)length, message) : WEFT_OK;
}

int weft_vet_policies(const weft_launch *launch) {
    bool shared = has_setting(environ) || has_setting(launch->environment.settings.items);
    for (int i = 0; i < launch->program_count; i++) {
        const weft_program *program = &launch->programs[i];
        if ((shared && !i) || has_setting(program->environment.settings.items))
            WEFT_TRY(vet(launch, program));
    }
    return WEFT_OK;
}
