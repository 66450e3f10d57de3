#include "modules/collective/board_swap.h"

const weft_algorithm weft_alltoall_direct_pairwise = {
    .module = {.name = "direct-pairwise",
               .summary = "Swaps shared memory with one partner at a time",
               .needs = WEFT_SAME_HOST},
    .list = weft_board_swap};
