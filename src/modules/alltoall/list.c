#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_alltoall_modules(void) {
    WEFT_LIST_ALGORITHM(ALLTOALL, weft_alltoall_pairwise);
    WEFT_LIST_ALGORITHM(ALLTOALLV, weft_alltoall_pairwise);
}
