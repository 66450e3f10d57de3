// Control: the policy that chooses modules, and the ways in which a running job is steered. The
// start-up calls these in this order, once each in a process:
//
//     weft_modules_register, weft_control_prepare, weft_engine_start, weft_control_start,
//     ... weft_control_stop, weft_engine_stop
#pragma once

#include "base/error.h"

// Reads the policy and makes it the chooser. It needs no job, so a launcher calls it to find a
// wrong rule before any rank starts. Later calls do nothing.
int weft_control_prepare(void);

// Lets the job be steered. It never waits for another rank.
int weft_control_start(void);

// Every rank calls it before its last weft_engine_stop.
int weft_control_stop(void);
