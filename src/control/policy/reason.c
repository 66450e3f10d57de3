#include "control/policy/reason.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t holders;
    char text[];
} counted;

const char *weft_reason_make(const char *text) {
    size_t bytes = strlen(text) + 1;
    counted *made = weft_alloc(sizeof *made + bytes);
    made->holders = 1;
    memcpy(made->text, text, bytes);
    return made->text;
}

const char *weft_reason_hold(const char *reason) {
    WEFT_CONTAINER(reason, counted, text)->holders++;
    return reason;
}

void weft_reason_release(const char *reason) {
    if (!reason)
        return;
    counted *held = WEFT_CONTAINER(reason, counted, text);
    if (!--held->holders)
        free(held);
}

const char *weft_reason_fixed(weft_fixed_reason which) {
    static const char *const texts[WEFT_FIXED_REASONS] = {
        [WEFT_BY_FUNCTION] = "the policy function",
        [WEFT_BY_TRANSPORT] = "the transport needs it",
        [WEFT_BY_ORDER] = "the first module that can serve",
        [WEFT_BY_BATCH_SETTINGS] = "the default, by WEFT_FABRIC and WEFT_BANDWIDTH",
        [WEFT_BY_NO_LOSSES] = "the default, while batches lose no packets",
        [WEFT_BY_LOSSES] = "the default, since batches lost packets"};
    static const char *reasons[WEFT_FIXED_REASONS];
    if (!reasons[which])
        reasons[which] = weft_reason_make(texts[which]);
    return reasons[which];
}
