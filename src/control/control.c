#include "control/control.h"

#include "control/choose.h"

int weft_control_prepare(void) {
    if (weft_chooser == weft_choose_by_rules)
        return WEFT_OK;
    int failure = weft_policy_add_settings(&weft_rules);
    if (!failure)
        failure = weft_policy_add_defaults(&weft_rules);
    if (failure)
        weft_policy_clear(&weft_rules);
    else
        weft_chooser = weft_choose_by_rules;
    return failure;
}

int weft_control_start(void) {
    return WEFT_OK;
}

int weft_control_stop(void) {
    return WEFT_OK;
}
