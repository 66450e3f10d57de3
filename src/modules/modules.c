#include "modules/modules.h"

// Each folder's list.c defines one of these.
#define LIST(folder)                                                                               \
    do {                                                                                           \
        extern void weft_list_##folder##_modules(void);                                            \
        weft_list_##folder##_modules();                                                            \
    } while (0)

void weft_modules_register(void) {
    if (weft_slot_count)
        return;
    LIST(protocol);
    LIST(flow);
    LIST(filter);
    LIST(reliability);
    LIST(transport);
    LIST(rma);
    LIST(match);
    LIST(wait);
    LIST(barrier);
    LIST(bcast);
    LIST(reduce);
    LIST(allreduce);
    LIST(reduce_scatter);
    LIST(scan);
    LIST(gather);
    LIST(scatter);
    LIST(allgather);
    LIST(alltoall);
    LIST(neighbor);
    LIST(batch);
}
