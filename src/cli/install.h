// Where this copy of Weft is installed, and how a program is made to use it. Everything is found
// from the running executable, so the tree can be moved.
#pragma once

#include "base/error.h"

// The loader's audit module, from the library folder.
#define WEFT_REDIRECT_MODULE "weft/redirect.so"

// The folder that holds bin/, lib/ and include/.
const char *weft_prefix(void);

// Whether a rank that is about to be started needs a keeper (boot/keeper.h) and has none yet.
bool weft_needs_keeper(void);

// Executes `weft keep` for the program at `place`. Allocates nothing; returns only if it fails.
void weft_execute_kept(const char *place, char *const *command);

// Sets this process's environment so that programs started from it load Weft in place of MPICH.
int weft_redirect(void);
