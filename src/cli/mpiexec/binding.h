// Which processors each rank may use.
#pragma once

#include "base/error.h"
#include "base/processors.h"

// Returns a set for each rank, or NULL where ranks are left unbound. By default the ranks share the
// cores equally, so that their threads have room, and none is bound when there are more ranks than
// processors. `binding` may instead name the kind of object to which each rank is bound.
int weft_bind(const char *binding, int ranks, bool report, weft_processors **sets);
