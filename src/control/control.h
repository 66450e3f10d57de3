// Control: the policy that chooses modules, and the ways in which a running job is steered.
//
//   rule.c, policy.c, plugin.c    read rules, and load modules that they may name
//   choose.c                      turns rules into the engine's tables
//   observe.c, tune.c             measure what rules ask about, and time modules for `auto`
//   change.c, steer.c, record.c   alter the rules of a running job, and bring it into line
//   server.c, order.c, status.c   answer the `weft` command
//   report.c                      writes files when the job ends
//   migration.c                   takes a rank's steps in a move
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

// A bit for each of those that is wanted. Ranks write them together, so they must agree on this.
unsigned weft_reports_wanted(void);

// Fails at once if a file cannot be written, but leaves what is in it until the end.
int weft_reports_start(void);
