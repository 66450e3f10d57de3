// Hosts as users and batch systems list them.
#pragma once

#include "base/array.h"

enum { WEFT_SLOT_PER_CPU = -1 };

typedef struct {
    const char *name;
    int slots;           // how many ranks it takes at a time; 0 if not stated; or WEFT_SLOT_PER_CPU
    int most_slots;      // Open MPI's max_slots, or 0
    const char *binding; // Hydra's -bind-to for this host alone, or NULL
    bool in_file;
} weft_listed_host;

typedef WEFT_ARRAY(weft_listed_host) weft_hosts;

typedef enum {
    WEFT_NO_ALLOCATION,
    WEFT_SLURM,
    WEFT_PBS,
    WEFT_LSF,
    WEFT_GRID_ENGINE
} weft_batch_system;

// Fails unless the name is one that can safely be given to ssh or srun.
int weft_hosts_add(weft_hosts *hosts, const char *name, int slots);

// Add hosts written as A,B:4, or those of a file in the format of Hydra, Open MPI or Grid Engine.
int weft_hosts_add_list(weft_hosts *hosts, const char *list);
int weft_hosts_add_file(weft_hosts *hosts, const char *path);

// Finds the batch job that mpiexec runs in, and its hosts, each with its slots.
int weft_allocation_read(weft_batch_system *system, weft_hosts *hosts);
