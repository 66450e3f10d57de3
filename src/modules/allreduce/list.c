#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_allreduce_modules(void) {
    WEFT_LIST_ALGORITHM(ALLREDUCE, weft_allreduce_recursive_doubling);
    WEFT_LIST_ALGORITHM(ALLREDUCE, weft_allreduce_halving);
    WEFT_LIST_ALGORITHM(ALLREDUCE, weft_allreduce_ring);
    WEFT_LIST_ALGORITHM(ALLREDUCE, weft_allreduce_direct);
    WEFT_LIST_ALGORITHM(ALLREDUCE, weft_allreduce_direct_ring);
    WEFT_LIST_ALGORITHM(ALLREDUCE, weft_allreduce_hierarchical);
}
