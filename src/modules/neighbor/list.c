#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_neighbor_modules(void) {
    WEFT_LIST_ALGORITHM(NEIGHBOR_ALLGATHER, weft_neighbor_linear);
    WEFT_LIST_ALGORITHM(NEIGHBOR_ALLTOALL, weft_neighbor_linear);
}
