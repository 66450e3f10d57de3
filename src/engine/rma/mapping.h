// Mappings of other ranks' windows. A few outlast their windows, since programs make windows over
// the same memory again and again, and mapping it afresh would cost more than all the rest.
#pragma once

#include "base/base.h"

// From an offset in the host's file. NULL if it cannot be mapped.
char *weft_mapping_open(uint64_t offset, size_t bytes);
void weft_mapping_close(char *memory, uint64_t offset, size_t bytes);
