#include "engine/stack.h"
#include "modules/modules.h"

void weft_list_reliability_modules(void) {
    WEFT_LIST_MODULE(weft_reliability_slot, weft_reliability, weft_reliability_none);
    WEFT_LIST_MODULE(weft_reliability_slot, weft_reliability, weft_reliability_retransmit);
}
