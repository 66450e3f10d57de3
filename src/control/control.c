#include "control/control.h"

#include "base/base.h"
#include "base/setting.h"
#include "control/choice/change.h"
#include "control/choice/choose.h"
#include "control/choice/observe.h"
#include "control/choice/record.h"
#include "control/choice/steer.h"
#include "control/command/migration.h"
#include "control/command/order.h"
#include "control/command/server.h"
#include "control/policy/rule.h"
#include "control/report/report.h"
#include "engine/coll/agreement.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"

static int read_policy(void) {
    bool reproducible = false;
    weft_policy_clear(&weft_steering.rules); // of an earlier call that failed
    WEFT_TRY(weft_plugins_start());
    WEFT_TRY(weft_policy_add_settings(&weft_steering.rules));
    WEFT_TRY(weft_policy_check(&weft_steering.rules));
    WEFT_TRY(weft_policy_prepare(&weft_steering.rules));
    WEFT_TRY(
        weft_policy_parse(&weft_steering.rules, weft_default_policy, "default", WEFT_FROM_BUILD));
    if (weft_change_class(NULL, weft_setting("WEFT_CLASS", weft_class_names[0])))
        return weft_fail(WEFT_ERR_INPUT, "WEFT_CLASS: %s", weft_error_text());
    weft_steering.first_class = weft_steering.labels.class;
    WEFT_TRY(weft_setting_flag("WEFT_REPRODUCIBLE", &reproducible));
    if (!reproducible)
        return WEFT_OK;
    return weft_policy_parse(&weft_steering.reproducible, weft_reproducible_policy,
                             "WEFT_REPRODUCIBLE", WEFT_FROM_FILE);
}

// Covers all that ranks assume of each other without asking.
static uint64_t fingerprint(void) {
    uint64_t hash =
        weft_policy_hash(&weft_steering.rules) + weft_policy_hash(&weft_steering.reproducible);
    return weft_mix(hash + (uint64_t)weft_steering.first_class) + weft_modules_hash();
}

int weft_control_prepare(void) {
    static bool prepared;
    if (prepared)
        return WEFT_OK;
    WEFT_TRY(read_policy());
    prepared = true;
    weft_observe_prepare();
    weft_orders_prepare();
    weft_reports_prepare();
    weft_hooks.choose = weft_choose_by_rules;
    weft_hooks.refresh = weft_refresh;
    weft_self.settings = fingerprint();
    weft_self.own_settings = weft_reports_wanted();
    return WEFT_OK;
}

// A rank can be inspected and steered until every rank has finished.
static void leave(void) {
    weft_server_stop();
    weft_steering.running = false;
    weft_hooks.choose = NULL;
    weft_records_free();
}

int weft_control_start(void) {
    weft_steer_start();
    weft_hooks.on_leaving = leave;
    WEFT_TRY(weft_reports_start());
    if (weft_job_can_move())
        WEFT_TRY(weft_migration_start());
    return weft_server_start();
}

int weft_control_stop(void) {
    int error = weft_reports_write();
    weft_agreement_retire();
    return error;
}
