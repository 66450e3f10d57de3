#include "modules/collective/board_sum.h"

const weft_algorithm weft_allreduce_direct_ring = {
    .module = {"direct-ring", "Ranks take turns to add to each part in shared memory",
               WEFT_SAME_HOST},
    .list = weft_board_sum_ring};
