#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_gather_modules(void) {
    WEFT_LIST_ALGORITHM(GATHER, weft_gather_linear);
    WEFT_LIST_ALGORITHM(GATHER, weft_gather_binomial);
    WEFT_LIST_ALGORITHM(GATHERV, weft_gather_linear);
}
