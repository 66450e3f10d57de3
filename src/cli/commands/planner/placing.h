// What `weft place` and `weft submit` share: a request, and the choice of hosts for it.
#pragma once

#include "cli/commands/planner/network.h"
#include "plan/allocate.h"

// clang-format off
#define WEFT_PLACING_OPTIONS                                                                       \
    {"nodes", "N", "how many hosts the job needs"},                                                \
    {"policy", "POLICY", "how to choose them (min-aspl)"},                                         \
    {"class", "CLASS", "sensitive or insensitive, as `weft classify` says (insensitive)"},         \
    {"seed", "N", "for random-connected (1)"},                                                     \
    {"partition", "NAME", "of Slurm (its default)"}
// clang-format on

#define WEFT_POLICY_HELP                                                                           \
    "POLICY is one of\n"                                                                           \
    "  first-fit   slurm-tree   contiguous   random-connected\n"                                   \
    "  min-aspl   min-diameter   min-aspl-connected   min-diameter-connected\n"                    \
    "  group   few-per-switch   isolate"

typedef struct {
    weft_fabric *fabric;
    const weft_allocation_policy *policy;
    weft_host_request request;
    weft_allocator *allocator;
    int *hosts; // those chosen
    char *list; // the same, as a host list
} weft_placing;

// Reads the request, the network and what is free. With no `source`, the network is Slurm's. Free
// the placing whether this succeeds or not.
int weft_placing_open(weft_placing *placing, const weft_arguments *arguments, const char *source,
                      bool from_slurm);
void weft_placing_free(weft_placing *placing);

// Chooses the hosts, and describes them in `result`. Failure says what is free.
int weft_placing_choose(weft_placing *placing, json_t *result);
void weft_placing_show(const json_t *result);
