#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_alltoall_modules(void) {
    WEFT_LIST_ALGORITHM(ALLTOALL, weft_alltoall_pairwise);
    WEFT_LIST_ALGORITHM(ALLTOALL, weft_alltoall_linear);
    WEFT_LIST_ALGORITHM(ALLTOALL, weft_alltoall_bruck);
    WEFT_LIST_ALGORITHM(ALLTOALL, weft_alltoall_direct);
    WEFT_LIST_ALGORITHM(ALLTOALL, weft_alltoall_direct_pairwise);
    WEFT_LIST_ALGORITHM(ALLTOALLV, weft_alltoall_pairwise);
    WEFT_LIST_ALGORITHM(ALLTOALLV, weft_alltoall_linear);
}
