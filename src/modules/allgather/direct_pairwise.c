#include "modules/collective/board_swap.h"

const weft_algorithm weft_allgather_direct_pairwise = {
    .module = {"direct-pairwise", "Swaps shared memory with one partner at a time", WEFT_SAME_HOST},
    .list = weft_board_swap};
