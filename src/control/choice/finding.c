#include "control/choice/finding.h"

#include <string.h>

#include "base/base.h"
#include "base/word.h"
#include "engine/channel/stack.h"
#include "engine/core/request.h"

weft_finding *weft_finding_list, *weft_on_trial;
weft_result_list weft_results;
unsigned weft_interruptions;

void weft_result_write(const weft_result *result, char end, weft_chars *text) {
    WEFT_SCOPED char *lead =
        result->rival ? weft_format("%s takes %+.1f%%", result->rival, 100 * result->margin)
                      : weft_copy_text("no other module serves");
    WEFT_SCOPED char *line =
        weft_format("%s # %.3f us a call; %s", result->rule, 1e6 * result->seconds, lead);
    WEFT_EXTEND(*text, line, strlen(line));
    WEFT_PUSH(*text, end);
}

bool weft_finding_concerns(const weft_finding *finding, const weft_slot *slot,
                           const weft_circumstances *now) {
    return finding->slot == slot && finding->locality == now->locality &&
           (!finding->ranks || finding->ranks == now->ranks) &&
           weft_word_same(finding->phase, now->phase);
}

void weft_findings_choose(const weft_rule *rule, const weft_circumstances *now, weft_table *table) {
    for (const weft_finding *entry = weft_finding_list; entry; entry = entry->next) {
        size_t least = WEFT_MAX(entry->least, rule->least);
        size_t most = WEFT_MIN(entry->most, rule->most);
        bool in_use = entry->decided || entry == weft_on_trial;
        if (in_use && least <= most && weft_finding_concerns(entry, rule->slot, now))
            weft_table_add(table, (weft_choice){least, most, entry->module, NULL, rule->reason});
    }
}

// Every table is chosen again when the trial changes, so there is one, and it is of a protocol.
static bool send_and_count(weft_channel *channel, weft_request *send) {
    weft_finding *trial = weft_on_trial;
    bool served = ((const weft_protocol *)trial->module)->send(channel, send);
    trial->served += served;
    trial->passed_on += !served;
    return served;
}

void weft_findings_count_sends(weft_table *protocols, weft_locality locality) {
    static const weft_protocol counter = {.module.name = "auto", .send = send_and_count};
    const weft_finding *trial = weft_on_trial;
    if (!trial || trial->slot != &weft_protocol_slot || trial->locality != locality)
        return;
    for (int i = 0; i < protocols->count; i++) {
        weft_choice *choice = &protocols->choices[i];
        bool within = choice->least >= trial->least && choice->most <= trial->most;
        if (within && choice->module == trial->module) {
            choice->module = &counter.module;
            return;
        }
    }
}

bool weft_table_has_auto(const weft_table *raw) {
    for (int i = 0; raw && i < raw->count; i++) {
        if (raw->choices[i].module == &weft_auto)
            return true;
    }
    return false;
}

void weft_trial_interrupt(void) {
    weft_interruptions++;
    if (weft_on_trial)
        weft_on_trial->last_bytes = 0;
}
