// What mpiexec was asked to do, and the parts that need no job on this host:
//
//   options.c   reads the flags of the MPI standard, Hydra and Open MPI
//   hosts.c     reads lists of hosts, and files
//   program.c   turns a process into a rank of one of the programs
//   handover.c  deals ranks to hosts. Weft has no cluster launcher: it has srun or Hydra start this
//               same program once for each rank, and each copy then becomes its rank
#pragma once

#include "base/array.h"
#include "base/words.h"

// The first word of such a copy's command line.
#define WEFT_AS_RANK "--weft-as-rank"

enum { WEFT_MOST_RANKS = 1 << 24 };

typedef struct {
    const char *name;
    int ranks; // how many it takes at a time; 0 if not stated
} weft_listed_host;

typedef WEFT_ARRAY(weft_listed_host) weft_hosts;

typedef struct {
    weft_words command;
    int ranks;           // 0 if not stated
    weft_words settings; // NAME=VALUE
    const char *kept;    // if not NULL, the only variables to inherit, with commas between
    const char *folder, *path, *soft;
    weft_hosts hosts;
} weft_program;

extern struct weft_launch {
    weft_program *programs;
    int program_count;
    weft_words settings;                   // for every program
    const char *kept;                      // likewise
    const char *binding;                   // NULL: an equal share of the cores
    int ranks_per_host, universe, timeout; // 0 if not stated
    int input_rank;                        // which rank reads standard input, or -1
    int size;                              // in ranks, once they have been dealt
    bool label, report_binding, help, version;
} weft_launch;

// `separator` is the word that comes between programs.
int weft_launch_read(char **words, const char *separator);
void weft_launch_help(void);

// Reads a whole number from `least` to WEFT_MOST_RANKS. `what` names it in an error.
int weft_read_count(const char *what, const char *text, int least, int *count);

// Whether the name in NAME or NAME=VALUE is in the list.
bool weft_is_listed(const char *setting, const char *list, const char *separators);

// Adds hosts written as A,B:4, or those of a file in Hydra's or Open MPI's format.
int weft_hosts_add_list(weft_hosts *hosts, const char *list);
int weft_hosts_add_file(weft_hosts *hosts, const char *path);

// Calls `take` with the words of each line that has any. Comments begin with #, and quotes join.
int weft_read_word_lines(const char *path, int (*take)(weft_words line, void *context),
                         void *context);

// Gives this process the environment that `program` is to see, with its MPI libraries redirected.
// Each call starts afresh from the environment that the first one found.
int weft_program_environment(const weft_program *program);
void weft_set_number(const char *variable, int value);

// Enters the program's folder and executes it. Allocates nothing, so that it can follow vfork.
int weft_program_execute(const weft_program *program);

// Gives each program a number of ranks, each rank a host, and the job the size of its universe.
// Says whether any host is not this one.
int weft_deal_ranks(bool *elsewhere);

// These return only on failure.
int weft_hand_over(void);
int weft_become_rank(void);
