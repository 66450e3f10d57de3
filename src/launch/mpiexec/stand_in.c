#include "launch/mpiexec/stand_in.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/setting.h"
#include "boot/agent.h"
#include "boot/boot.h"
#include "launch/agent/agent.h"
#include "launch/mpiexec/job.h"
#include "launch/options/options.h"

static void describe_job(char **command) {
    static weft_program program = {.ranks = 1};
    static weft_place place;
    for (; *command; command++)
        weft_words_add(&program.command, *command);
    weft_launch.programs = &program;
    weft_launch.program_count = 1;

    bool in_slurm = weft_setting("SLURM_JOB_ID", NULL);
    weft_job.batch_system = in_slurm ? WEFT_SLURM : WEFT_NO_ALLOCATION;
    WEFT_PUSH(weft_job.hosts, (weft_map_host){.is_here = true, .ranks = 1});
    weft_job.places = &place;
    weft_job.size = 1;
}

int weft_stand_in(char **command, int *status) {
    if (!*command)
        return weft_fail(WEFT_ERR_INPUT, "no program to run");
    describe_job(command);
    weft_agent.stands_in = true;
    const char *rank = weft_setting("PMI_RANK", weft_setting("PMIX_RANK", "0"));
    weft_first_rank = (int)strtol(rank, NULL, 10);
    weft_job_outcome outcome;
    WEFT_TRY(weft_job_run(false, &outcome));
    *status = outcome.status;
    if (outcome.last_exit == 0 && outcome.status)
        weft_boot_give_up(outcome.status);
    else if (outcome.last_exit && !(outcome.last_exit & WEFT_HAD_FINALIZED))
        weft_boot_abort_for_child(outcome.status);
    return WEFT_OK;
}
