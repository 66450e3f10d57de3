#include "modules/modules.h"
#include "modules/rma/wire.h"

void weft_list_rma_modules(void) {
    WEFT_LIST_MODULE(weft_rma_slot, weft_rma, weft_rma_messages);
    WEFT_LIST_MODULE(weft_rma_slot, weft_rma, weft_rma_direct);
    WEFT_LIST_MODULE(weft_rma_slot, weft_rma, weft_rma_rdma);
    // A rank is a target without ever having chosen a module.
    weft_frame_handlers[WEFT_FRAME_RMA] = weft_serve_frame;
}
