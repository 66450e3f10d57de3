// The modules that are built in.
#pragma once

#include "engine/core/slot.h"

// Fills every slot. Later calls do nothing.
void weft_modules_register(void);
