// Asking a live Slurm, through its own commands, so that any version of it will do.
#pragma once

#include "plan/allocate.h"

// A job's class travels in its comment, as this followed by the class's name.
#define WEFT_SLURM_COMMENT "weft:"

// Runs a command, and takes in its output. What it prints as errors is passed on if it succeeds,
// and is the message if it fails. `words` ends with NULL. Free the output in either case.
int weft_slurm_run(const char *const *words, weft_text *output);

int weft_slurm_fabric(const weft_fabric_options *options, weft_fabric **fabric);

// Marks the hosts that are idle in a partition, or if that is NULL in the default one.
int weft_slurm_idle(const weft_fabric *fabric, const char *partition, bool *idle);

// Tells the allocator of the jobs that hold hosts.
int weft_slurm_jobs(const weft_fabric *fabric, weft_allocator *allocator);
