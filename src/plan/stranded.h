// The single points of failure of a network, all found in one pass.
#pragma once

#include "fabric/fabric.h"

// By node, and then by cable: the hosts that its loss would cut off if each had only one adapter.
// The caller frees them.
int *weft_count_stranded(const weft_fabric *fabric);
