// Fills in what a source leaves open: the links' speeds, the hosts' rails, and the trunks' widths.

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "base/setting.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/text.h"

enum { MOST_LEVELS = 16, WIDEST_TRUNK = 1 << 16 };

// Gives each host further adapters, cabled as its first is.
static int add_rails(weft_fabric *draft, const char *text) {
    long rails;
    if (!weft_scan_whole(text, &rails) || rails < 1 || rails > WEFT_MAX_RAILS)
        return weft_fail(WEFT_ERR_INPUT, "rails must be a whole number from 1 to %d, not '%.40s'",
                         WEFT_MAX_RAILS, text);
    if (draft->subnet.ports.count)
        return weft_fail(WEFT_ERR_INPUT, "it lists each host's adapters itself; leave out rails");
    WEFT_TRY(weft_check_size((double)draft->adapters * rails, 0, 0));
    int nodes = draft->nodes, links = draft->links;
    WEFT_SCOPED int *twins = WEFT_NEW(int, nodes);
    for (int rail = 1; rail < rails; rail++) {
        for (int node = 0; node < nodes; node++) {
            if (draft->owner[node] < 0)
                continue;
            const char *host = draft->host_names.items[draft->owner[node]];
            WEFT_SCOPED char *name = weft_format("%s rail %d", host, rail);
            twins[node] = weft_draft_adapter(draft, name, host);
        }
        for (int link = 0; link < links; link++) {
            int from = weft_link_from(draft, link);
            if (draft->owner[from] >= 0)
                weft_draft_join(draft, twins[from], draft->to[link], draft->rate[link]);
        }
        WEFT_TRY(weft_draft_check(draft));
    }
    return WEFT_OK;
}

// What lies below a switch.
typedef struct {
    double share; // of the hosts' bandwidth, if every switch divides its own among its uplinks
    double most;  // that could ever pass through it
    int height;   // trunks on the longest way down
    int uplinks, children_left;
} subtree;

// By node. The caller frees them.
static subtree *measure_subtrees(const weft_fabric *draft) {
    subtree *below = WEFT_NEW(subtree, draft->nodes);
    double total = 0;
    for (int link = 0; link < draft->links; link++) {
        if (draft->owner[weft_link_from(draft, link)] < 0)
            continue;
        below[draft->to[link]].share += draft->rate[link];
        below[draft->to[link]].most += draft->rate[link];
        total += draft->rate[link];
    }
    int count = (int)draft->trunks.count;
    WEFT_SCOPED int *children = WEFT_NEW(int, count);
    for (int i = 0; i < count; i++) {
        children[i] = weft_link_from(draft, draft->trunks.items[i]);
        below[children[i]].uplinks++;
        below[draft->to[draft->trunks.items[i]]].children_left++;
    }
    WEFT_FREED_BY(weft_buckets_free)
    weft_buckets uplinks = weft_buckets_make(children, count, draft->nodes);
    WEFT_SCOPED weft_ints ready = {0};
    for (int node = 0; node < draft->nodes; node++) {
        if (below[node].uplinks && !below[node].children_left)
            WEFT_PUSH(ready, node);
    }
    while (ready.count) {
        int node = ready.items[--ready.count];
        for (int i = uplinks.first[node]; i < uplinks.first[node + 1]; i++) {
            int above = draft->to[draft->trunks.items[uplinks.items[i]]];
            subtree *parent = &below[above];
            parent->share += below[node].share / below[node].uplinks;
            parent->most = fmin(parent->most + below[node].most, total);
            parent->height = WEFT_MAX(parent->height, below[node].height + 1);
            if (!--parent->children_left)
                WEFT_PUSH(ready, above);
        }
    }
    for (int node = 0; node < draft->nodes; node++) {
        if (below[node].children_left) // in a cycle of switches that list each other
            below[node].most = total;
    }
    return below;
}

// The last width that is given holds for all the levels above.
static int lay_cables(weft_fabric *draft, const subtree *below, const char *text) {
    WEFT_SCOPED char *copy = weft_copy_text(text);
    long widths[MOST_LEVELS];
    int levels = 0;
    for (char *word, *rest = copy; (word = strsep(&rest, "/,")); levels++) {
        if (levels == MOST_LEVELS || !weft_scan_whole(word, &widths[levels]) ||
            widths[levels] < 1 || widths[levels] > WIDEST_TRUNK)
            return weft_fail(WEFT_ERR_INPUT,
                             "trunks must be a number of cables from 1 to %d, or one for each "
                             "level as in 8/4, not '%.40s'",
                             WIDEST_TRUNK, text);
    }
    for (size_t i = 0; i < draft->trunks.count; i++) {
        int link = draft->trunks.items[i], child = weft_link_from(draft, link);
        for (long more = widths[WEFT_MIN(below[child].height, levels - 1)] - 1; more > 0; more--)
            weft_draft_join(draft, child, draft->to[link], draft->rate[link]);
        WEFT_TRY(weft_draft_check(draft));
    }
    return WEFT_OK;
}

// Each trunk stays one link, with the speed of all its cables.
static void widen_trunks(weft_fabric *draft, const subtree *below, double oversubscription) {
    draft->width = WEFT_NEW(int, draft->links / 2);
    for (int cable = 0; cable < draft->links / 2; cable++)
        draft->width[cable] = 1;
    for (size_t i = 0; i < draft->trunks.count; i++) {
        int link = draft->trunks.items[i];
        const subtree *child = &below[weft_link_from(draft, link)];
        if (child->share <= 0)
            continue;
        double needed = child->share / child->uplinks / oversubscription;
        draft->width[link / 2] = (int)ceil(needed / draft->rate[link] * (1 - 1e-9));
        draft->rate[link] = draft->rate[link + 1] = draft->unknown_trunks ? child->most : needed;
    }
}

static int read_oversubscription(const char *text, double *ratio) {
    const char *rest = weft_scan_number(text, ratio);
    double second = 1;
    if (rest && *rest == ':')
        rest = weft_scan_number(rest + 1, &second);
    if (rest && !*rest && second > 0 && *ratio >= 0.01 * second && *ratio <= 1e6 * second) {
        *ratio /= second;
        return WEFT_OK;
    }
    return weft_fail(WEFT_ERR_INPUT,
                     "the oversubscription must be a ratio such as 2 or 3:1, not '%.40s'", text);
}

static int size_trunks(weft_fabric *draft, const weft_fabric_options *options) {
    if (options->trunks && options->oversubscription)
        return weft_fail(WEFT_ERR_INPUT, "give either trunks or an oversubscription, not both");
    bool given = options->trunks || options->oversubscription;
    if (given && !weft_begins_with(draft->format, "topology."))
        return weft_fail(WEFT_ERR_INPUT, "it has every cable already; trunks and an "
                                         "oversubscription are for Slurm's topologies");
    double ratio = 1;
    if (options->oversubscription)
        WEFT_TRY(read_oversubscription(options->oversubscription, &ratio));
    if (!draft->trunks.count && !given)
        return WEFT_OK;
    WEFT_SCOPED subtree *below = measure_subtrees(draft);
    if (options->trunks)
        return lay_cables(draft, below, options->trunks);
    draft->unknown_trunks = !given;
    if (draft->unknown_trunks)
        weft_assume(&draft->assumptions,
                    "trunks are assumed never to block, as Slurm does not give their widths; "
                    "see --trunks and --oversubscription");
    widen_trunks(draft, below, ratio);
    return WEFT_OK;
}

int weft_draft_equip(weft_fabric *draft, const weft_fabric_options *options) {
    WEFT_TRY(weft_draft_check(draft));
    for (int link = 0; link < draft->links; link++) {
        if (!draft->rate[link])
            draft->rate[link] = options->bandwidth ? options->bandwidth : WEFT_DEFAULT_BANDWIDTH;
    }
    if (options->rails)
        WEFT_TRY(add_rails(draft, options->rails));
    return size_trunks(draft, options);
}
