#include "engine/stack.h"
#include "modules/modules.h"

void weft_list_flow_modules(void) {
    WEFT_LIST_MODULE(weft_flow_slot, weft_flow, weft_flow_credit);
    WEFT_LIST_MODULE(weft_flow_slot, weft_flow, weft_flow_none);
}
