#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_reduce_modules(void) {
    WEFT_LIST_ALGORITHM(REDUCE, weft_reduce_binomial);
    WEFT_LIST_ALGORITHM(REDUCE, weft_reduce_halving);
    WEFT_LIST_ALGORITHM(REDUCE, weft_reduce_direct);
    WEFT_LIST_ALGORITHM(REDUCE, weft_reduce_direct_ring);
    WEFT_LIST_ALGORITHM(REDUCE, weft_reduce_hierarchical);
}
