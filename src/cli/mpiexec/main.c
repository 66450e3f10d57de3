#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/mpiexec/handover.h"
#include "cli/mpiexec/job.h"
#include "cli/mpiexec/vet.h"

static int launch_job(char **words, int *status) {
    static weft_launch launch;
    bool as_rank = *words && !strcmp(*words, WEFT_AS_RANK);
    WEFT_TRY(weft_launch_read(words + as_rank, &launch));
    if (launch.version)
        puts("mpiexec (Weft) " WEFT_VERSION);
    else if (launch.help)
        weft_launch_help();
    if (launch.version || launch.help)
        return WEFT_OK;
    if (as_rank)
        return weft_become_rank(&launch);

    WEFT_TRY(weft_vet_policies(&launch));
    WEFT_TRY(weft_settle_sizes(&launch));
    if (weft_needs_handover(&launch))
        return weft_hand_over(&launch);
    weft_supervision supervision;
    WEFT_TRY(weft_guard_start(&supervision));
    *status = weft_job_run(&launch, &supervision);
    return WEFT_OK;
}

int main(int count, char **words) {
    int status = 0, failure = launch_job(words + (count > 0), &status);
    if (failure) {
        fprintf(stderr, "mpiexec: %s\n", weft_error_text());
        status = failure == WEFT_ERR_INPUT ? 2 : 1;
    }
    // What describes the job lasts as long as the process, and is not taken apart first.
    fflush(stdout);
    _exit(status);
}
