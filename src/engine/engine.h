// The engine: one in a process, whichever ABIs, sessions and libraries use it.
#pragma once

#include "base/error.h"
#include "boot/boot.h"

// Joins the job at the first call; later calls only count. Modules must be registered, and the
// chooser set, before.
int weft_engine_start(void);

// Undoes one start. The last waits until every rank has stopped, and leaves the job for good.
int weft_engine_stop(void);

// Asks the chooser for the modules of the whole process: `wait` and `match`.
void weft_engine_choose(void);
