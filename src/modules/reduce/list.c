#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_reduce_modules(void) {
    WEFT_LIST_ALGORITHM(REDUCE, weft_reduce_binomial);
}
