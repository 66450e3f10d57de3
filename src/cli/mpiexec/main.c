#include "base/processors.h"
#include "base/setting.h"
#include "boot/boot.h"
#include "boot/spawn.h"
#include "cli/mpiexec/handover.h"
#include "cli/mpiexec/job.h"
#include "cli/mpiexec/vet.h"

// A spawner that was bound to its own cores would otherwise confine the new ranks to them too.
static void use_launchers_processors(void) {
    weft_processors allowed;
    pid_t launcher = (pid_t)strtol(weft_setting("WEFT_LAUNCHER", "0"), NULL, 10);
    if (!sched_getaffinity(launcher, sizeof allowed, allowed.sets))
        sched_setaffinity(0, sizeof allowed, allowed.sets);
}

static int launch_job(weft_launch *launch, bool spawned, int *status) {
    WEFT_TRY(weft_vet_policies(launch));
    WEFT_TRY(weft_settle_sizes(launch));
    if (spawned)
        use_launchers_processors();
    else
        unsetenv("WEFT_PARENT");
    bool elsewhere = weft_needs_handover(launch);
    weft_supervision supervision;
    if (spawned || !elsewhere)
        WEFT_TRY(weft_guard_start(spawned, &supervision));
    if (elsewhere)
        return weft_hand_over(launch);
    *status = weft_job_run(launch, &supervision);
    return WEFT_OK;
}

static int obey(char **words, int *status) {
    static weft_launch launch;
    bool as_rank = *words && !strcmp(*words, WEFT_AS_RANK);
    bool spawned = *words && !strcmp(*words, WEFT_SPAWNED);
    bool typed = !as_rank && !spawned;
    WEFT_TRY(weft_launch_read(words + !typed, typed ? ":" : WEFT_NEXT_PROGRAM, &launch));
    if (launch.version)
        puts("mpiexec (Weft) " WEFT_VERSION);
    else if (launch.help)
        weft_launch_help();
    else
        return as_rank ? weft_become_rank(&launch) : launch_job(&launch, spawned, status);
    return WEFT_OK;
}

int main(int count, char **words) {
    int status = 0, failure = obey(words + (count > 0), &status);
    if (failure) {
        fprintf(stderr, "mpiexec: %s\n", weft_error_text());
        status = weft_exit_status(failure);
        if (count > 1 && !strcmp(words[1], WEFT_AS_RANK))
            weft_boot_give_up(status);
    }
    // What describes the job lasts as long as the process, and is not taken apart first.
    fflush(stdout);
    _exit(status);
}
