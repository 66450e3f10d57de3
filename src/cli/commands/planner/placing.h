// What `weft submit` takes from `weft place`: a request, what is free, and the choice of hosts.
// Slurm is asked through its own commands, so that any version of it will do.
#pragma once

#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "fabric/text.h"
#include "plan/allocate.h"

// clang-format off
#define WEFT_PLACING_OPTIONS                                                                       \
    {"nodes", "N", "how many hosts the job needs"},                                                \
    {"policy", "POLICY", "how to choose them (default)"},                                          \
    {"class", "CLASS", "sensitive or insensitive, as `weft classify` says (insensitive)"},         \
    {"seed", "N", "for random-connected (1)"},                                                     \
    {"partition", "NAME", "of Slurm (its default)"}
// clang-format on

#define WEFT_POLICY_HELP                                                                           \
    "POLICY is one of\n"                                                                           \
    "  default   first-fit   slurm-tree   contiguous   random-connected\n"                         \
    "  min-aspl   min-diameter   min-aspl-connected   min-diameter-connected\n"                    \
    "  group   few-per-switch   isolate"

// A job's class travels in its comment, as this followed by the class's name.
#define WEFT_SLURM_COMMENT "weft:"

typedef struct {
    weft_fabric *fabric;
    const weft_allocation_policy *policy;
    weft_host_request request;
    const char *partition; // or NULL for the default
    weft_allocator *allocator;
    int *hosts; // those chosen
    char *list; // the same, as a host list
} weft_placing;

// Reads the request, the network and what is free. With no `source`, the network is Slurm's.
int weft_placing_open(weft_placing *placing, const weft_arguments *arguments, const char *source,
                      bool from_slurm);

// Chooses the hosts, and describes them in `result`. Failure says what is free.
int weft_placing_choose(weft_placing *placing, json_t *result);

// These tell the allocator of the jobs that hold hosts, and of the hosts that are no longer idle.
int weft_slurm_jobs(weft_placing *placing);
int weft_slurm_idle(weft_placing *placing);

// As weft_capture, but unaffected by a user's own defaults for sinfo and squeue.
int weft_slurm_list(const char *const *command, weft_text *output);
