#include "engine/channel/stack.h"

const weft_filter weft_filter_none = {
    .module = {.name = "none", .summary = "Leaves the payload as it is"}};
