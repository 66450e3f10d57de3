// The options of sbatch that bear on where a job runs, as sbatch would settle them: the command
// line wins over the environment, and that over the script's #SBATCH lines.
#pragma once

#include "cli/command.h"

typedef struct {
    json_t *options; // their values, by long name
    json_t *given;   // those of them that are on the command line
    int end;         // the position among the words at which a further option wins over the others
    bool heterogeneous;
    int script; // a descriptor of the script, if it came through a pipe or standard input; or -1
} weft_sbatch;

// `words` are those for sbatch. One that names a pipe is replaced by the name of a copy.
int weft_sbatch_read(char **words, weft_sbatch *sbatch);
