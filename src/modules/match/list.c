#include "engine/match.h"
#include "modules/modules.h"

void weft_list_match_modules(void) {
    WEFT_LIST_MODULE(weft_match_slot, weft_matcher, weft_match_hash);
    WEFT_LIST_MODULE(weft_match_slot, weft_matcher, weft_match_linear);
}
