#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_allgather_modules(void) {
    WEFT_LIST_ALGORITHM(ALLGATHER, weft_allgather_ring);
    WEFT_LIST_ALGORITHM(ALLGATHER, weft_allgather_bruck);
    WEFT_LIST_ALGORITHM(ALLGATHER, weft_allgather_recursive_doubling);
    WEFT_LIST_ALGORITHM(ALLGATHER, weft_allgather_direct);
    WEFT_LIST_ALGORITHM(ALLGATHER, weft_allgather_direct_pairwise);
    WEFT_LIST_ALGORITHM(ALLGATHER, weft_allgather_hierarchical);
    WEFT_LIST_ALGORITHM(ALLGATHERV, weft_allgather_ring);
    WEFT_LIST_ALGORITHM(ALLGATHERV, weft_allgather_bruck);
    WEFT_LIST_ALGORITHM(ALLGATHERV, weft_allgather_direct);
}
