#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_reduce_scatter_modules(void) {
    WEFT_LIST_ALGORITHM(REDUCE_SCATTER, weft_reduce_scatter_binomial);
    WEFT_LIST_ALGORITHM(REDUCE_SCATTER, weft_reduce_scatter_halving);
    WEFT_LIST_ALGORITHM(REDUCE_SCATTER, weft_reduce_scatter_pairwise);
}
