// The files of WEFT_TRAFFIC and WEFT_FINDINGS. Rank 0 marks each as partial when the job starts,
// the ranks add to it as they run (control/report/journal.h), and rank 0 writes it anew at the end.
#pragma once

#include "base/error.h"

// A bit for each that is wanted. Ranks write them together, so they must agree on this.
unsigned weft_reports_wanted(void);

// Before the engine starts, and after. The start fails if a file cannot be written.
void weft_reports_prepare(void);
int weft_reports_start(void);

// Every rank calls it, once the program has finished with MPI.
int weft_reports_write(void);
