// What the wiring alone says about a network's health. A fault never stops it from being used.

#include "base/array.h"
#include "base/base.h"
#include "base/names.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"

enum { LISTED_FAULTS = 100 };

void weft_add_fault(weft_fabric *fabric, const char *format, ...) {
    char text[3 * WEFT_MAX_NAME] = "there are more faults than are listed";
    if (fabric->faults.count > LISTED_FAULTS)
        return;
    if (fabric->faults.count < LISTED_FAULTS) {
        WEFT_PRINT_ARGUMENTS(text, sizeof text, format);
    }
    weft_names_add(&fabric->faults, text);
}

// Parts are numbered in the order of their first nodes. One that holds only further adapters of
// hosts is a rail with switches of its own, which is no fault.
static void find_islands(weft_fabric *fabric) {
    for (int node = 0, part = 1; node < fabric->nodes; node++) {
        if (fabric->component[node] != part)
            continue;
        part++;
        if (node < fabric->hosts || fabric->owner[node] < 0)
            weft_add_fault(fabric, "the network is in %d parts: no path joins %s to %s",
                           fabric->components, fabric->names[0], fabric->names[node]);
    }
}

static void find_hosts_on_several_switches(weft_fabric *fabric) {
    for (int adapter = 0; adapter < fabric->adapters; adapter++) {
        int first = fabric->to[weft_adapter_link(fabric, adapter)];
        int last = fabric->to[fabric->out.items[fabric->out.first[adapter + 1] - 1]];
        if (first != last)
            weft_add_fault(fabric, "%s is under more than one switch: %s and %s",
                           fabric->names[adapter], fabric->names[first], fabric->names[last]);
    }
}

typedef WEFT_ARRAY(double) ballots;

// The value that more than half of them have, or 0 (Boyer and Moore's vote).
static double majority(const ballots *cast) {
    double usual = 0;
    size_t lead = 0, votes = 0;
    for (size_t i = 0; i < cast->count; i++) {
        usual = lead ? usual : cast->items[i];
        lead += cast->items[i] == usual ? 1 : -1;
    }
    for (size_t i = 0; i < cast->count; i++)
        votes += cast->items[i] == usual;
    return 2 * votes > cast->count ? usual : 0;
}

// A link that has trained to a lower width or speed stands out from the others of its switch.
static void find_slow_cables(weft_fabric *fabric, int node) {
    WEFT_SCOPED ballots rates = {0};
    weft_each_link (link, fabric, node)
        WEFT_PUSH(rates, fabric->rate[link]);
    double usual = majority(&rates);
    weft_each_link (link, fabric, node) {
        if (fabric->rate[link] < usual)
            weft_add_fault(fabric, "the cable from %s to %s runs at %g Gbit/s, not %g",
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
    WEFT_SCOPED ballots counts = {0};
    WEFT_SCOPED int *uplinks = WEFT_NEW(int, fabric->nodes); // of leaves
    for (int node = fabric->adapters; node < fabric->nodes; node++) {
        if (fabric->level[node] != 1)
            continue;
        weft_each_link (link, fabric, node)
            uplinks[node] += leads_up(fabric, link);
        WEFT_PUSH(counts, uplinks[node]);
    }
    for (int node = fabric->adapters, usual = majority(&counts); node < fabric->nodes; node++) {
        if (uplinks[node] && uplinks[node] < usual)
            weft_add_fault(fabric, "%s has %d uplinks where most leaves have %d",
                           fabric->names[node], uplinks[node], usual);
    }
}

void weft_find_faults(weft_fabric *fabric) {
    find_islands(fabric);
    find_hosts_on_several_switches(fabric);
    find_missing_uplinks(fabric);
    if (fabric->width) // the speeds were worked out, not seen
        return;
    for (int node = fabric->adapters; node < fabric->nodes; node++)
        find_slow_cables(fabric, node);
}

double weft_fabric_oversubscription(const weft_fabric *fabric) {
    if (fabric->unknown_trunks)
        return 1;
    WEFT_SCOPED double *rising = WEFT_NEW(double, fabric->switches + 1); // by level
    double worst = 0;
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
    return worst;
}
