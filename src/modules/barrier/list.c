#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_barrier_modules(void) {
    WEFT_LIST_ALGORITHM(BARRIER, weft_barrier_dissemination);
    WEFT_LIST_ALGORITHM(BARRIER, weft_barrier_direct);
    WEFT_LIST_ALGORITHM(BARRIER, weft_barrier_hierarchical);
}
