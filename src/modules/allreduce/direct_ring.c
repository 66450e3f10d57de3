#include "modules/collective/board_sum.h"

const weft_algorithm weft_allreduce_direct_ring = {
    .module = {.name = "direct-ring",
               .summary = "Ranks take turns to add to each part in shared memory",
               .needs = WEFT_SAME_HOST},
    .list = weft_board_sum_ring};
