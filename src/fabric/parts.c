// A network's parts: counting them, and doing without one.

#include "base/array.h"
#include "base/base.h"
#include "base/names.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"

weft_inventory weft_fabric_inventory(const weft_fabric *fabric) {
    weft_inventory parts = {.switches = fabric->switches};
    for (int adapter = 0; adapter < fabric->adapters; adapter++)
        parts.adapters += fabric->owner[adapter] != WEFT_NO_HOST;
    for (int node = fabric->adapters; node < fabric->nodes; node++) {
        long ports = 0;
        weft_each_link (link, fabric, node) {
            int owner = fabric->owner[fabric->to[link]];
            if (owner == WEFT_NO_HOST) // inside the switch
                continue;
            ports += weft_link_cables(fabric, link);
            parts.host_cables += owner != WEFT_NO_ADAPTER;
        }
        parts.ports += ports;
        parts.most_ports = WEFT_MAX(parts.most_ports, ports);
    }
    parts.switch_cables = (parts.ports - parts.host_cables) / 2;
    parts.cables = parts.host_cables + parts.switch_cables;
    return parts;
}

typedef struct {
    const weft_fabric *whole;
    weft_loss loss;
    weft_fabric *draft;
    int *nodes, *links; // by those of the whole: their numbers in the draft, or -1
} copying;

static bool is_hit(const copying *state, int link) {
    return state->loss.link >= 0 && link / 2 == state->loss.link / 2;
}

static bool survives(const copying *state, int link) {
    const weft_fabric *whole = state->whole;
    if (whole->to[link] == state->loss.node || whole->to[link ^ 1] == state->loss.node)
        return false;
    return !is_hit(state, link) || weft_link_cables(whole, link) > 1;
}

static bool is_cabled(const copying *state, int adapter) {
    weft_each_link (link, state->whole, adapter) {
        if (survives(state, link))
            return true;
    }
    return false;
}

static void copy_adapter(copying *state, int adapter) {
    const weft_fabric *whole = state->whole;
    int owner = whole->owner[adapter];
    const char *name = whole->names[adapter];
    const char *host = owner >= 0 ? whole->host_names.items[owner] : NULL;
    state->nodes[adapter] = owner == WEFT_UNNAMED_HOST
                                ? weft_draft_unnamed_adapter(state->draft, name)
                                : weft_draft_adapter(state->draft, name, host);
}

// Adapters that have no cable left are dropped. Lists the hosts that then have none.
static void copy_nodes(copying *state, weft_ints *cut_off) {
    const weft_fabric *whole = state->whole;
    for (int node = 0; node < whole->nodes; node++) {
        bool is_switch = weft_is_switch(whole, node);
        state->nodes[node] =
            is_switch ? weft_draft_switch(state->draft, "%s", whole->names[node]) : -1;
    }
    for (int host = 0; host < whole->hosts; host++) {
        for (int i = whole->rails.first[host]; i < whole->rails.first[host + 1]; i++) {
            if (is_cabled(state, whole->rails.items[i]))
                copy_adapter(state, whole->rails.items[i]);
        }
        if (state->draft->host_names.count == host) {
            copy_adapter(state, host);
            WEFT_PUSH(*cut_off, host);
        }
    }
    for (int adapter = whole->hosts; adapter < whole->adapters; adapter++) {
        if (whole->owner[adapter] < 0 && is_cabled(state, adapter))
            copy_adapter(state, adapter);
    }
}

static void add_cable(copying *state, int link, int far_end, int cables) {
    const weft_fabric *whole = state->whole;
    weft_fabric *draft = state->draft;
    if (draft->width)
        draft->width[draft->links / 2] = cables;
    weft_draft_join(draft, state->nodes[weft_link_from(whole, link)], far_end,
                    whole->rate[link] * cables / weft_link_cables(whole, link));
    if (whole->subnet.ports.count) {
        WEFT_PUSH(draft->subnet.ports, whole->subnet.ports.items[link]);
        WEFT_PUSH(draft->subnet.ports, whole->subnet.ports.items[link ^ 1]);
    }
}

static void copy_cables(copying *state, const weft_ints *cut_off) {
    const weft_fabric *whole = state->whole;
    for (int link = 0; link < whole->links; link += 2) {
        bool kept = survives(state, link);
        state->links[link] = kept ? state->draft->links : -1;
        state->links[link + 1] = kept ? state->draft->links + 1 : -1;
        if (kept)
            add_cable(state, link, state->nodes[whole->to[link]],
                      weft_link_cables(whole, link) - is_hit(state, link));
    }
    for (size_t i = 0; i < cut_off->count; i++) {
        int host = cut_off->items[i];
        int stub = weft_draft_switch(state->draft, "%s.cut-off", whole->host_names.items[host]);
        add_cable(state, weft_adapter_link(whole, host), stub, 1);
    }
}

static void copy_tables(const copying *state) {
    weft_ints *tables = WEFT_NEW(weft_ints, state->draft->switches);
    for (int i = 0; i < state->whole->switches; i++) {
        const weft_ints *table = &state->whole->subnet.table[i];
        for (size_t lid = 0; lid < table->count; lid++)
            WEFT_PUSH(tables[i], table->items[lid] < 0 ? -1 : state->links[table->items[lid]]);
    }
    state->draft->subnet.table = tables;
}

weft_fabric *weft_fabric_without(const weft_fabric *fabric, weft_loss loss) {
    weft_fabric *draft = WEFT_NEW(weft_fabric, 1);
    *draft = (weft_fabric){
        .format = fabric->format,
        .blocks = fabric->blocks,
        .routing = fabric->routing,
        .unknown_trunks = fabric->unknown_trunks,
        .nameless = fabric->nameless,
        .damaged = true,
        .width = fabric->width ? WEFT_NEW(int, fabric->links / 2) : NULL,
        .shape = fabric->shape,
    };
    for (int i = 0; i < fabric->assumptions.count; i++)
        weft_names_add(&draft->assumptions, fabric->assumptions.items[i]);
    WEFT_SCOPED int *nodes = WEFT_NEW(int, fabric->nodes), *links = WEFT_NEW(int, fabric->links);
    WEFT_SCOPED weft_ints cut_off = {0};
    copying state = {fabric, loss, draft, nodes, links};
    copy_nodes(&state, &cut_off);
    copy_cables(&state, &cut_off);
    if (fabric->subnet.table)
        copy_tables(&state);
    weft_draft_finish(draft); // which fails only without hosts
    return draft;
}
