// Reasons: the texts that say which rule made a choice. A table that `weft status` shows may
// outlive the rules that it came from, so each text counts its holders, and goes with the last.
// One thread at a time may hold or release any one reason.
#pragma once

#include "base/base.h"

// A copy of `text`, which the caller holds.
const char *weft_reason_make(const char *text);

const char *weft_reason_hold(const char *reason);
void weft_reason_release(const char *reason); // accepts NULL

// For choices that no rule made. These last as long as the process.
typedef enum {
    WEFT_BY_FUNCTION,
    WEFT_BY_TRANSPORT,
    WEFT_BY_ORDER,
    WEFT_BY_BATCH_SETTINGS,
    WEFT_BY_NO_LOSSES,
    WEFT_BY_LOSSES,
    WEFT_FIXED_REASONS
} weft_fixed_reason;

const char *weft_reason_fixed(weft_fixed_reason which);
