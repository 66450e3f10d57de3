// The job's map: for each rank its host, program and processors. It is made in mpiexec alone, in
// two steps, since some options count ranks by what the hosts have, which only they can tell:
//
//   weft_map_choose_hosts   says which hosts are needed
//   weft_machine_describe   runs on each of those, and its answer goes in the host's `machine`
//   weft_map_place_ranks    makes the map
#pragma once

#include "base/array.h"
#include "base/processors.h"
#include "launch/options/hosts.h"

typedef struct {
    const char *name; // as the user or the batch system wrote it; this host's own for `localhost`
    bool is_here;     // it is the host on which mpiexec runs
    const char *machine; // from weft_machine_describe there; NULL stands for this host's
    int ranks;           // how many it runs, once they are placed; possibly none
    int cores;           // likewise, how many processors the job may use there
} weft_map_host;

// All that a host must be told in order to start a rank.
typedef struct {
    int rank, program, host;    // the last two are indices
    int local_rank, local_size; // among the ranks of its host
    const char *processors;     // as in "0-3,8", by the kernel's numbers; NULL if it is not bound
    bool simulated;             // they are those of a described machine, to which none can be bound
} weft_place;

typedef struct {
    weft_batch_system batch_system;  // in whose allocation mpiexec runs
    WEFT_ARRAY(weft_map_host) hosts; // each once
    weft_place *places;              // by rank
    int size, universe;
    struct weft_layout *layout; // what the first step leaves for the last
} weft_job_map;

// Reads weft_launch and the batch system's variables, and fills in `batch_system` and `hosts`.
int weft_map_choose_hosts(weft_job_map *map);

// The processors that this process may use, as one line of printable text, to be freed.
char *weft_machine_describe(void);

// Fills in the rest, and with it weft_launch's `size`, `universe` and each program's `ranks`.
// Prints what -display-map and -report-bindings ask for.
int weft_map_place_ranks(weft_job_map *map);

// For the host that starts a rank. Sets the variables in which scripts look for a rank's number,
// its number on the host and the like, and WEFT_BINDING. Says whether to bind it to `processors`.
bool weft_place_prepare(const weft_place *place, int size, int universe,
                        weft_processors *processors);
