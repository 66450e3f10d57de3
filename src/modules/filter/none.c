#include "engine/stack.h"

const weft_filter weft_filter_none = {.module = {"none", "Leaves the payload as it is"}};
