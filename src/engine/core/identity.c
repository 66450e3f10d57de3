#include "engine/core/identity.h"

weft_identity weft_self;
_Atomic bool weft_leaving;
_Atomic bool weft_parked;
