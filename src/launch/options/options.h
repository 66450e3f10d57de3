// What mpiexec was asked to do, by its command line, its environment and the files that those name:
//
//   options.c     reads the command line, by the table of options
//   hosts.c       lists of hosts, and host files
//   allocation.c  the hosts of a batch job
//   placement.c   decides whose syntax the options for mapping and binding are in
//   open_mpi.c    Open MPI's values for those
//   mca.c         its MCA parameters
//   rank_file.c   its rank files
//   hydra.c       Hydra's values and variables
//   intel.c       Intel MPI's variables
//   output.c      labels and files for the ranks' output
//
// What is read lasts as long as the process.
#pragma once

#include "base/array.h"
#include "base/words.h"
#include "launch/options/hosts.h"

enum { WEFT_MOST_RANKS = 1 << 24 };

typedef struct {
    weft_words command;
    int ranks;           // 0 if not stated
    weft_words settings; // NAME=VALUE
    const char *kept;    // if not NULL, the only variables to inherit, with commas between
    const char *folder, *path, *soft;
    weft_hosts hosts;      // from a list
    weft_hosts file_hosts; // from a host file
} weft_program;

extern struct weft_launch {
    weft_program *programs;
    int program_count;
    weft_words settings;   // for every program
    const char *kept;      // likewise
    int universe, timeout; // 0 if not stated
    int input_rank;        // which rank reads standard input, or -1
    int size;              // in ranks, once they have been placed
    const char *default_host_file;
    bool spawned; // MPI_Comm_spawn wrote the command line
    bool show_map, show_bindings, show_hosts;
    bool dry_run; // make the map, as if every host were like this one, and start nothing
    bool help, version;
} weft_launch;

// `separator` is the word that comes between programs: a colon, unless the job is spawned.
int weft_launch_read(char **words, const char *separator);
void weft_launch_help(void);

// A variable that tunes launching: as the options set it for the ranks, or else as mpiexec has it.
// NULL if it is unset or empty, and always in a spawned job, which has only inherited it.
const char *weft_launch_variable(const char *name);

// Names a host file for a job whose options name no hosts, unless one has been named.
int weft_launch_default_host_file(const char *path);

// Reads a whole number from `least` to WEFT_MOST_RANKS. `what` names it in an error.
int weft_read_count(const char *what, const char *text, int least, int *count);

// The largest count, at most `most`, in a list of the standard's triplets.
int weft_read_soft(const char *list, int most, int *count);

// Whether the name in NAME or NAME=VALUE is in the list.
bool weft_is_listed(const char *setting, const char *list, const char *separators);
