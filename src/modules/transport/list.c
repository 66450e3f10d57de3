#include "engine/stack.h"
#include "modules/modules.h"

void weft_list_transport_modules(void) {
    WEFT_LIST_MODULE(weft_transport_slot, weft_transport, weft_transport_self);
    WEFT_LIST_MODULE(weft_transport_slot, weft_transport, weft_transport_shm);
    WEFT_LIST_MODULE(weft_transport_slot, weft_transport, weft_transport_tcp);
    WEFT_LIST_MODULE(weft_transport_slot, weft_transport, weft_transport_udp);
    WEFT_LIST_MODULE(weft_transport_slot, weft_transport, weft_transport_ofi);
}
