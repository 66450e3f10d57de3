#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_allgather_modules(void) {
    WEFT_LIST_ALGORITHM(ALLGATHER, weft_allgather_ring);
    WEFT_LIST_ALGORITHM(ALLGATHERV, weft_allgather_ring);
}
