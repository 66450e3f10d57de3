#include "engine/stack.h"
#include "modules/modules.h"

// `none` stays first: in a frame, position zero means no filter.
void weft_list_filter_modules(void) {
    WEFT_LIST_MODULE(weft_filter_slot, weft_filter, weft_filter_none);
    WEFT_LIST_MODULE(weft_filter_slot, weft_filter, weft_filter_checksum);
    WEFT_LIST_MODULE(weft_filter_slot, weft_filter, weft_filter_compress);
}
