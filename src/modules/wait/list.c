#include "engine/progress.h"
#include "modules/modules.h"

void weft_list_wait_modules(void) {
    WEFT_LIST_MODULE(weft_wait_slot, weft_wait_strategy, weft_wait_adaptive);
    WEFT_LIST_MODULE(weft_wait_slot, weft_wait_strategy, weft_wait_spin);
    WEFT_LIST_MODULE(weft_wait_slot, weft_wait_strategy, weft_wait_sleep);
}
