// What the options make of the ranks' output: labels before its lines, and files. This is for
// mpiexec alone, and for one thread of it: other hosts send it their ranks' output as it is.
#pragma once

#include "launch/map/map.h"

enum { WEFT_LONGEST_LABEL = 512 };

// Each array is by stream, of which standard output is the first.
extern struct weft_output {
    // Patterns, with Hydra's %r and the like, or NULL.
    const char *labels[2], *files[2];
    bool tags, timestamps; // Open MPI's labels
    bool merged;           // standard error goes where standard output does
    bool copied;           // what goes to files is shown too
} weft_output;

// Fails if a user's pattern has a letter that stands for nothing.
int weft_output_check_pattern(const char *pattern);

// The values of Open MPI 4's --output-filename, and of Open MPI 5's --output.
int weft_output_read_folder(const char *text);
int weft_output_read_directives(const char *text);

// Creates the files. The map must last.
int weft_output_start(const weft_job_map *map);

// In these, `stream` is STDOUT_FILENO or STDERR_FILENO, as the rank wrote it.

// The descriptor of mpiexec's on which that stream is shown, or -1 if it goes to files alone.
int weft_output_target(int stream);

// Whether its lines have labels.
bool weft_output_has_labels(int stream);

// Writes what goes before a line that begins now, and returns its length.
size_t weft_output_label(int rank, int stream, char label[WEFT_LONGEST_LABEL]);

// Adds text, which has its labels, to the rank's file, if it has one. Sets errno if it returns
// false.
bool weft_output_save(int rank, int stream, const char *text, size_t length);
