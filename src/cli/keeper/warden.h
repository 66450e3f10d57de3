// A warden is the parent of a rank on the host where it now runs. It holds the other ends of the
// rank's pipes and joins them to the link to the keeper. When that link ends, so does the rank.
#pragma once

#include "cli/keeper/link.h"

// Starts the rank. Neither of these returns.
_Noreturn void weft_warden_start(int link, char **command);

// Takes over a rank from another warden, in a new namespace for process ids.
_Noreturn void weft_warden_adopt(int link, uint64_t serial);
