// What `weft migrate`, `drain` and `rebalance` share: a job's present layout, and asking for moves.
#pragma once

#include "cli/commands/steering/visit.h"

// clang-format off
#define WEFT_MOVE_OPTIONS                                                                          \
    {"force", NULL, "part ranks even if they have a communicator from MPI_Comm_split_type"},       \
    WEFT_VISIT_OPTIONS
// clang-format on

// Opens a visit to the job that the first operand names, and gives each rank's status.
int weft_moves_open(const weft_arguments *arguments, weft_visit *visit, json_t **ranks);

// Moves a list of ranks together. Adds an entry to result's "moves", and to its "pause_seconds".
int weft_moves_make(const weft_arguments *arguments, weft_visit *visit, json_t *ranks,
                    const char *host, json_t *result);
