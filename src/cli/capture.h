// Running another program for what it prints.
#pragma once

#include "fabric/text.h"

// Runs a program, found as by execvp, to its end, and gives its output, which lasts until the next
// call. What it prints as errors is passed on if it succeeds, and is the message if it fails.
int weft_capture(const char *const *command, char *const *environment, weft_text *output);
