#include "cli/commands/planner/placing.h"

static int run(const weft_arguments *arguments, json_t *result) {
    bool from_slurm = weft_option_given(arguments, "slurm");
    if (!from_slurm && !arguments->count)
        return weft_fail(WEFT_ERR_INPUT, "give a FABRIC, or --slurm");
    if (!from_slurm && weft_option_given(arguments, "partition"))
        return weft_fail(WEFT_ERR_INPUT, "--partition needs --slurm");
    weft_placing placing;
    int failure = weft_placing_open(&placing, arguments, arguments->operands[0], from_slurm);
    if (!failure)
        failure = weft_placing_choose(&placing, result);
    weft_placing_free(&placing);
    return failure;
}

const weft_command weft_command_place = {
    .name = "place",
    .operands = "[FABRIC]",
    .summary = "Choose the hosts that a job should get",
    .details = WEFT_POLICY_HELP "\n\n" WEFT_FABRIC_HELP,
    .options =
        (const weft_option[]){
            WEFT_PLACING_OPTIONS,
            {"free", "HOSTLIST", "the hosts to choose from, or a file of them (all)"},
            {"jobs", "FILE", "the running jobs, each a line such as `h[0-3] sensitive`"},
            {"slurm", NULL, "ask Slurm for idle nodes, jobs and, with no FABRIC, the topology"},
            WEFT_FABRIC_OPTIONS,
            {0},
        },
    .run = run,
    .show = weft_placing_show,
};
