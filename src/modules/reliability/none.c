#include "engine/channel/stack.h"

const weft_reliability weft_reliability_none = {
    .module = {.name = "none", .summary = "Relies on the transport to deliver every frame"}};
