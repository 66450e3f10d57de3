// A rank's side of migration: it takes the steps (engine/migrate/move.h) that its proxy orders
// (boot/proxy.h), inside whichever MPI call the program makes next.
#pragma once

#include "base/error.h"

extern _Atomic int weft_migration_epoch;

int weft_migration_start(void);

// The caller of these holds the engine's lock. The first waits for the outcome.
int weft_migration_ask(int count, const int *ranks, const char *host, bool force);
int weft_migration_watch(void (*function)(int epoch, void *context), void *context);
