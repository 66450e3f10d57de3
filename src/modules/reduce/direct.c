#include "modules/collective/board_sum.h"

const weft_algorithm weft_reduce_direct = {
    .module = {"direct", "Combines vectors in shared memory, in rank order", WEFT_SAME_HOST},
    .list = weft_board_sum_tree};
