// What the options make of the ranks' output: labels before its lines, and files. This is for
// mpiexec alone, and for one thread of it: other hosts send it their ranks' output as it is.
#pragma once

#include "launch/map/map.h"

enum { WEFT_LONGEST_LABEL = 512 };

// Creates the files. The map must last.
int weft_output_start(const weft_job_map *map);

// In these, `stream` is STDOUT_FILENO or STDERR_FILENO, as the rank wrote it.

// The descriptor of mpiexec's on which that stream is shown, or -1 if it goes to files alone.
int weft_output_target(int stream);

// Whether its lines have labels.
bool weft_output_has_labels(int stream);

// Writes what goes before a line that begins now, and returns its length.
size_t weft_output_label(int rank, int stream, char label[WEFT_LONGEST_LABEL]);

// Adds text, with its labels, to the rank's file, if it has one. Sets errno if it returns false.
bool weft_output_save(int rank, int stream, const char *text, size_t length);
