// What Slurm's own commands say of its jobs, nodes and reservations. Only fields that every release
// from 22.05 on prints are asked for.
#pragma once

#include <signal.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/names.h"
#include "cli/commands/planner/network.h"
#include "plan/allocate.h"

// The output of squeue or sinfo, as a JSON list of objects that have a text for each of `fields`,
// which are separated by commas. A value that Slurm lacks is empty. `options` ends with NULL.
int weft_slurm_rows(const char *program, const char *fields, const char *const *options,
                    json_t **rows);

// The same for `scontrol show WHAT`, whose values must hold no blanks. Times are seconds from 1970.
int weft_slurm_show(const char *what, json_t **rows);

static inline const char *weft_field(const json_t *row, const char *name) {
    return json_string_value(json_object_get(row, name)) ?: "";
}

static inline long weft_field_number(const json_t *row, const char *name) {
    return strtol(weft_field(row, name), NULL, 10);
}

// Whether a list that is separated by commas has this item.
bool weft_list_has(const char *list, const char *item);

// The class that a word of a job's comment gives, such as weft:sensitive; or else `usual`.
weft_class weft_comment_class(const char *comment, weft_class usual);
bool weft_comment_gives_class(const char *comment);

// Appends those of a host list's names that the network has, and says whether that was all of them.
bool weft_known_hosts(const weft_fabric *fabric, const char *list, weft_ints *hosts);

// A host list of names[chosen[0]], names[chosen[1]], ... The caller frees it.
char *weft_hostlist_text(char *const *names, const weft_ints *chosen);

// Whether a node with these features meets sbatch's --constraint. Counts and choices in brackets
// concern a set of nodes; ask weft_constraint_is_plain first.
bool weft_constraint_is_plain(const char *constraint);
bool weft_meets_constraint(const char *features, const char *constraint);

// Whether a node's generic resources, as in gpu:a100:4(S:0-1), hold a request such as gres/gpu:2
// that is spread over so many hosts.
bool weft_meets_resources(const char *resources, const char *request, int hosts);

// Between questions to Slurm. Once the signals that ask a command to stop are blocked, they end
// only a pause, which then returns true.
sigset_t weft_block_stop_signals(void);
bool weft_pause_unless_stopped(const sigset_t *stops, double seconds);
