// Hosts as users list them: in an option, in a file, or with their jobs' classes.
#pragma once

#include "cli/command.h"
#include "plan/allocate.h"

// Reads an option that gives a host list, or the name of a file of hosts; without it, lists all.
// `by_rank` says that their order and repeats matter.
int weft_option_hosts(const weft_arguments *arguments, const char *name, const weft_fabric *fabric,
                      bool by_rank, weft_ints *hosts);

// Tells the allocator of the jobs in a file, which has the hosts and the class of one on each line.
int weft_read_jobs(const char *path, const weft_fabric *fabric, weft_allocator *allocator);
