// The files that rank 0 writes when the job ends: WEFT_TRAFFIC and WEFT_FINDINGS.
#pragma once

#include "base/error.h"

// A bit for each that is wanted. Ranks write them together, so they must agree on this.
unsigned weft_reports_wanted(void);

// Fails at once if a file cannot be written, but leaves what is in it until the end.
int weft_reports_start(void);
int weft_reports_write(void);
