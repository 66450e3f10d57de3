// What mpiexec was asked to do, as launch/options reads it.
#pragma once

#include "base/array.h"
#include "base/words.h"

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

void weft_set_number(const char *variable, int value);
