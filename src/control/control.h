// Control: the policy that chooses modules, and the ways in which a running job is steered.
//
// Each line calls only those above it:
//
//   reason.c, rule.c, policy.c        read rules
//   record.c, notice.c, override.c    what is known of channels, communicators and changes
//   observation.c, finding.c          what has been measured, and what `auto` has found
//   choose.c                          turns all that into the engine's tables
//   steer.c                           brings a running job into line with them
//   tune.c, observe.c                 time modules for `auto`, and measure what rules ask about
//   plugin.c, change.c                alter the modules and rules of a running job
//   journal.c, report.c               write files while the job runs, and when it ends
//   status.c, order.c, server.c       answer the `weft` command
//   migration.c                       takes a rank's steps in a move
//
// The start-up calls these in this order, once each in a process:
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

// Every rank calls it before its last weft_engine_stop. Rank 0 writes WEFT_TRAFFIC and
// WEFT_FINDINGS.
int weft_control_stop(void);
