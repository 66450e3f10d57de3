#include "engine/core/hooks.h"

weft_control_hooks weft_hooks;
