#include "modules/collective/algorithm.h"
#include "modules/modules.h"

void weft_list_scan_modules(void) {
    WEFT_LIST_ALGORITHM(SCAN, weft_scan_recursive_doubling);
    WEFT_LIST_ALGORITHM(EXSCAN, weft_scan_recursive_doubling);
}
