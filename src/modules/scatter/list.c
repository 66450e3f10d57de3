#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_scatter_modules(void) {
    WEFT_LIST_ALGORITHM(SCATTER, weft_scatter_linear);
    WEFT_LIST_ALGORITHM(SCATTER, weft_scatter_binomial);
    WEFT_LIST_ALGORITHM(SCATTERV, weft_scatter_linear);
}
