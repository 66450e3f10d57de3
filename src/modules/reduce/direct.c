#include "modules/collective/board_sum.h"

const weft_algorithm weft_reduce_direct = {
    .module = {.name = "direct",
               .summary = "Combines vectors in shared memory, in rank order",
               .needs = WEFT_SAME_HOST},
    .list = weft_board_sum_tree};
