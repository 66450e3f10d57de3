#include "modules/collective/board_sum.h"

const weft_algorithm weft_barrier_direct = {
    .module = {"direct", "Meets in shared memory", WEFT_SAME_HOST}, .list = weft_board_sum_tree};
