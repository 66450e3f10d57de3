#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_bcast_modules(void) {
    WEFT_LIST_ALGORITHM(BCAST, weft_bcast_binomial);
    WEFT_LIST_ALGORITHM(BCAST, weft_bcast_scatter_ring);
    WEFT_LIST_ALGORITHM(BCAST, weft_bcast_direct);
    WEFT_LIST_ALGORITHM(BCAST, weft_bcast_hierarchical);
}
