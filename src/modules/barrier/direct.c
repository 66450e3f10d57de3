#include "modules/collective/board_sum.h"

const weft_algorithm weft_barrier_direct = {
    .module = {.name = "direct", .summary = "Meets in shared memory", .needs = WEFT_SAME_HOST},
    .list = weft_board_sum_tree};
