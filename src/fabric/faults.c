// What the wiring alone says about a network's health. A fault never stops it from being used.

#include "fabric/draft.h"

enum { LISTED_FAULTS = 100 };

void weft_add_fault(weft_names *faults, const char *format, ...) {
    char text[3 * WEFT_MAX_NAME] = "there are more faults than are listed";
    if (faults->count > LISTED_FAULTS)
        return;
    if (faults->count < LISTED_FAULTS) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
    }
    weft_names_add(faults, text);
}

// Parts are numbered in the order of their first nodes.
static void find_islands(weft_fabric *fabric) {
    for (int node = 0, part = 1; node < fabric->nodes; node++) {
        if (fabric->component[node] == part) {
            weft_add_fault(&fabric->faults, "the network is in %d parts: no path joins %s to %s",
                           fabric->components, fabric->names[0], fabric->names[node]);
            part++;
        }
    }
}

static void find_hosts_on_several_switches(weft_fabric *fabric) {
    for (int adapter = 0; adapter < fabric->adapters; adapter++) {
        int first = fabric->to[weft_adapter_link(fabric, adapter)];
        int last = fabric->to[fabric->out.items[fabric->out.first[adapter + 1] - 1]];
        if (first != last)
            weft_add_fault(&fabric->faults, "%s is under more than one switch: %s and %s",
                           fabric->names[adapter], fabric->names[first], fabric->names[last]);
    }
}

// A link that has trained to a lower width or speed stands out from the others of its switch.
static void find_slow_cables(weft_fabric *fabric, int node) {
    double usual = 0;
    int lead = 0, votes = 0;
    weft_each_link (link, fabric, node) { // Boyer and Moore's majority vote
        if (!lead)
            usual = fabric->rate[link];
        lead += fabric->rate[link] == usual ? 1 : -1;
    }
    weft_each_link (link, fabric, node)
        votes += fabric->rate[link] == usual;
    if (2 * votes <= weft_node_degree(fabric, node))
        return;
    weft_each_link (link, fabric, node) {
        if (fabric->rate[link] < usual)
            weft_add_fault(&fabric->faults, "the cable from %s to %s runs at %g Gbit/s, not %g",
                           fabric->names[weft_link_from(fabric, link & ~1)],
                           fabric->names[fabric->to[link & ~1]], fabric->rate[link] * 8e-9,
                           usual * 8e-9);
    }
}

static bool leads_up(const weft_fabric *fabric, int link) {
    return weft_is_switch(fabric, fabric->to[link]) &&
           fabric->level[fabric->to[link]] > fabric->level[weft_link_from(fabric, link)];
}

// Leaves are usually wired alike, so one with fewer uplinks than most has probably lost some.
static void find_missing_uplinks(weft_fabric *fabric) {
    int *uplinks = WEFT_NEW(int, fabric->nodes), leaves = 0, usual = 0, lead = 0, votes = 0;
    for (int node = fabric->adapters; node < fabric->nodes; node++) {
        if (fabric->level[node] != 1)
            continue;
        weft_each_link (link, fabric, node)
            uplinks[node] += leads_up(fabric, link);
        if (!lead)
            usual = uplinks[node];
        lead += uplinks[node] == usual ? 1 : -1;
        leaves++;
    }
    for (int node = fabric->adapters; node < fabric->nodes; node++)
        votes += fabric->level[node] == 1 && uplinks[node] == usual;
    for (int node = fabric->adapters; 2 * votes > leaves && node < fabric->nodes; node++) {
        if (fabric->level[node] == 1 && uplinks[node] && uplinks[node] < usual)
            weft_add_fault(&fabric->faults, "%s has %d uplinks where most leaves have %d",
                           fabric->names[node], uplinks[node], usual);
    }
    free(uplinks);
}

void weft_find_faults(weft_fabric *fabric) {
    find_islands(fabric);
    find_hosts_on_several_switches(fabric);
    find_missing_uplinks(fabric);
    for (int node = fabric->adapters; node < fabric->nodes; node++)
        find_slow_cables(fabric, node);
}

double weft_fabric_oversubscription(const weft_fabric *fabric) {
    double *rising = WEFT_NEW(double, fabric->switches + 1), worst = 0; // by level
    for (int node = fabric->adapters; node < fabric->nodes; node++) {
        double up = 0, from_hosts = 0;
        weft_each_link (link, fabric, node) {
            up += leads_up(fabric, link) ? fabric->rate[link] : 0;
            from_hosts += fabric->level[fabric->to[link]] == 0 ? fabric->rate[link] : 0;
        }
        rising[0] += from_hosts;
        if (up > 0) {
            rising[fabric->level[node]] += up;
            worst = WEFT_MAX(worst, from_hosts / up);
        }
    }
    for (int level = 1; level <= fabric->switches && rising[level] > 0; level++)
        worst = WEFT_MAX(worst, rising[0] / rising[level]);
    free(rising);
    return worst;
}
