// Finds a wrong policy or module before any rank starts.
#pragma once

#include "cli/mpiexec/options.h"

// Reads the policy as each program will: with its own environment, from its own folder.
int weft_vet_policies(const weft_launch *launch);
