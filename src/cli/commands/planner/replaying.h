// What `weft compare` takes from `weft replay`: the options that say how a log is replayed.
#pragma once

#include "cli/commands/planner/network.h"

// clang-format off
#define WEFT_REPLAY_OPTIONS                                                                        \
    {"queue", "NAME", "fcfs, or easy for backfill (easy)"},                                        \
    {"share", "SHARE", "of its time that a sensitive job communicates; 0 for none (0.3)"},         \
    {"sensitive", "SHARE", "of the applications that are sensitive (0.5)"},                        \
    {"pattern", "NAME", "alltoall, stencil3d, stencil2d or ring for every job (a mixture)"},       \
    {"seed", "N", "of everything that is drawn at random (1)"},                                    \
    {"load", "LOAD", "move the submissions so that they offer this load (as in TRACE)"},           \
    {"cores-per-host", "N", "for a log that counts processors (from its header, or 1)"},           \
    {"columns", "A,B", "the columns of sacct's output, if it has no header"},                      \
    {"hosts", "HOSTLIST", "the hosts that run jobs, or a file of them (all)"},                     \
    {"threads", "N", "replays to run at once (one for each processor)"},                           \
    WEFT_FABRIC_OPTIONS
// clang-format on
