#include "engine/channel/stack.h"

#include "base/base.h"
#include "base/error.h"
#include "engine/core/slot.h"

weft_slot weft_protocol_slot = {.name = "protocol"};
weft_slot weft_flow_slot = {.name = "flow"};
weft_slot weft_filter_slot = {.name = "filter"};
weft_slot weft_reliability_slot = {.name = "reliability"};
weft_slot weft_transport_slot = {.name = "transport"};

// The best reliability module under which frames arrive once and in order.
static const weft_module *choose_reliability(const weft_situation *situation, unsigned provided) {
    WEFT_SCOPED_TABLE table = {0};
    weft_table_fill(&table, &weft_reliability_slot, situation);
    for (int i = 0; i < table.count; i++) {
        const weft_module *module = table.choices[i].module;
        if (!(module->needs & ~provided) && ((provided | module->provides) & WEFT_RELIABLE))
            return module;
    }
    return NULL;
}

int weft_stack_choose(const weft_situation *situation, weft_stack *stack) {
    unsigned provided = weft_locality_provides(situation->locality);
    const weft_module *transport = weft_choose(&weft_transport_slot, situation, provided).module;
    if (!transport)
        return weft_fail(WEFT_ERR_OTHER,
                         "this build of Weft has no transport that leaves the host");
    provided |= transport->provides;
    const weft_module *reliability = choose_reliability(situation, provided);
    if (!reliability)
        return weft_fail(WEFT_ERR_OTHER, "%s needs a reliability module, and this build has none",
                         transport->name);
    provided |= reliability->provides;
    stack->transport = (const weft_transport *)transport;
    stack->reliability = (const weft_reliability *)reliability;
    stack->flow = (const weft_flow *)weft_choose(&weft_flow_slot, situation, provided).module;
    return WEFT_OK;
}

int weft_stack_check(const weft_stack *stack, weft_locality locality) {
    const weft_module *layers[] = {&stack->transport->module, &stack->reliability->module,
                                   &stack->flow->module};
    unsigned provided = weft_locality_provides(locality);
    for (size_t i = 0; i < WEFT_COUNT(layers); i++) {
        unsigned lacking = layers[i]->needs & ~provided;
        if (lacking)
            return weft_fail(WEFT_ERR_INPUT, "%s needs %s", layers[i]->name,
                             lacking & WEFT_SAME_PROCESS ? "both ends in one process"
                             : lacking & WEFT_SAME_HOST  ? "both ends on one host"
                                                         : "another transport beneath it");
        provided |= layers[i]->provides;
    }
    if (!(provided & WEFT_RELIABLE))
        return weft_fail(WEFT_ERR_INPUT, "%s may lose frames, so it needs reliability=retransmit",
                         stack->transport->module.name);
    return WEFT_OK;
}

bool weft_transports_can_close_peers(void) {
    for (int i = 0; i < weft_transport_slot.count; i++) {
        const weft_transport *transport = (const weft_transport *)weft_transport_slot.modules[i];
        bool has_peers = !(transport->module.needs & WEFT_SAME_PROCESS);
        if (has_peers && !transport->close_peer)
            return false;
    }
    return true;
}

void weft_transports_close_peer(int peer) {
    for (int i = 0; i < weft_transport_slot.count; i++) {
        const weft_transport *transport = (const weft_transport *)weft_transport_slot.modules[i];
        if (transport->close_peer)
            transport->close_peer(peer);
    }
}

void weft_transports_stop(void) {
    for (int i = 0; i < weft_transport_slot.count; i++) {
        const weft_transport *transport = (const weft_transport *)weft_transport_slot.modules[i];
        if (transport->stop)
            transport->stop();
    }
}
