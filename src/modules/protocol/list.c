#include "engine/stack.h"
#include "modules/modules.h"

// `eager` stays first: weft_send_short stands in for the first module.
void weft_list_protocol_modules(void) {
    WEFT_LIST_MODULE(weft_protocol_slot, weft_protocol, weft_protocol_eager);
    WEFT_LIST_MODULE(weft_protocol_slot, weft_protocol, weft_protocol_rendezvous);
    WEFT_LIST_MODULE(weft_protocol_slot, weft_protocol, weft_protocol_single_copy);
    WEFT_LIST_MODULE(weft_protocol_slot, weft_protocol, weft_protocol_rdma);
}
