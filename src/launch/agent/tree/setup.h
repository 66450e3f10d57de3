// What makes another host like mpiexec's own: the programs, the environment, the working folder,
// the umask and the limits. Each agent hands it on to its children.
#pragma once

#include <sys/resource.h>

#include "launch/agent/tree/message.h"
#include "launch/options/options.h"

extern weft_chars weft_setup;

// For the ranks. An agent raises its own.
extern struct rlimit weft_users_file_limit;

// In the root. `deep` says that other agents will have children too.
void weft_setup_make(bool deep);

// In the others. It fills in weft_launch.
void weft_setup_take(const weft_tree_message *message, bool *deep);

// Fails if the program depends on the working folder, and this host has none such.
int weft_setup_check_folder(const weft_program *program);

// The value that all programs get, from an option or the environment; or NULL.
const char *weft_setup_variable(const char *name);
