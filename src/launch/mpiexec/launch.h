#pragma once

#include "launch/options/options.h"

void weft_set_number(const char *variable, int value);
