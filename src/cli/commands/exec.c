#include <errno.h>

#include "base/error.h"
#include "base/setting.h"
#include "cli/command.h"
#include "launch/install.h"
#include "launch/reach.h"

static int run(const weft_arguments *arguments, json_t *result) {
    (void)result;
    WEFT_TRY(weft_redirect());
    bool offers_pmi = weft_setting("PMI_FD", NULL) != NULL;
    WEFT_TRY(weft_check_reach(arguments->operands[0], NULL, offers_pmi));
    weft_execute(arguments->operands[0], arguments->operands);
    return weft_fail(errno == ENOENT || errno == EACCES ? WEFT_ERR_INPUT : WEFT_ERR_SYSTEM,
                     "cannot run '%s': %m", arguments->operands[0]);
}

const weft_command weft_command_exec = {
    .name = "exec",
    .operands = "PROGRAM [ARGUMENT...]",
    .summary = "Run one rank of a program on Weft, under another launcher",
    .details = "The program may have been built for Weft, MPICH or Open MPI:\n\n"
               "  srun --mpi=pmi2 weft exec ./app",
    .becomes_rank = true,
    .run = run,
};
