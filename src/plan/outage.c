#include "plan/outage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "base/random.h"
#include "fabric/fabric.h"
#include "fabric/route.h"
#include "flow/traffic.h"
#include "plan/stranded.h"

enum { UNIFORM_MESSAGES = 1 << 20, LEAST_SHIFTS = 4, UNIFORM_BYTES = 1 << 20 };

// Work is counted in links followed, so that the same parts are examined on every machine.
enum { WORK_IN_RANKING = 400000000, WORK_TO_COPY_LINK = 64 };

struct weft_outage_study {
    const weft_fabric *fabric;
    const weft_traffic *traffic;
    const int *hosts;
    const weft_batch *batch;
    double *bytes, *busy; // by link
    double all_bytes, seconds;
    weft_buckets crossing; // by link: the flows on it
};

weft_outage_study *weft_outage_study_make(const weft_fabric *fabric, const weft_traffic *traffic,
                                          const int *hosts, const weft_batch *batch) {
    weft_outage_study *study = WEFT_NEW(weft_outage_study, 1);
    *study = (weft_outage_study){fabric,
                                 traffic,
                                 hosts,
                                 batch,
                                 .bytes = WEFT_NEW(double, fabric->links),
                                 .busy = WEFT_NEW(double, fabric->links)};
    WEFT_SCOPED weft_ints links = {0}, flows = {0};
    for (int i = 0; i < batch->count; i++) {
        const weft_net_flow *flow = &batch->flows[i];
        study->all_bytes += flow->hops ? flow->bytes : 0;
        for (int hop = 0; hop < flow->hops; hop++) {
            int link = batch->fabric_links[weft_flow_path(batch, flow)[hop]];
            study->bytes[link] += flow->bytes;
            WEFT_PUSH(links, link);
            WEFT_PUSH(flows, i);
        }
    }
    study->crossing = weft_buckets_make(links.items, (int)links.count, fabric->links);
    for (size_t i = 0; i < links.count; i++)
        study->crossing.items[i] = flows.items[study->crossing.items[i]];
    for (int link = 0; link < fabric->links; link++) {
        study->busy[link] = study->bytes[link] / fabric->rate[link];
        study->seconds = fmax(study->seconds, study->busy[link]);
    }
    return study;
}

double weft_outage_usual_seconds(const weft_outage_study *study) {
    return study->seconds;
}

const double *weft_outage_usual_busy(const weft_outage_study *study) {
    return study->busy;
}

// The network after one loss.
typedef struct {
    const weft_outage_study *study;
    weft_fabric *damaged;
    int *links;    // by link of the whole network: its number in the damaged one, or -1
    double *bytes; // by link of the damaged one
    bool *cut_off; // by host
} aftermath;

static void free_aftermath(aftermath *after) {
    weft_fabric_free(after->damaged);
    free(after->links);
    free(after->bytes);
    free(after->cut_off);
}

// A trunk outlives the loss of one of its cables.
static bool is_lost(const weft_fabric *fabric, weft_loss loss, int link) {
    if (loss.node >= 0)
        return fabric->to[link] == loss.node || weft_link_from(fabric, link) == loss.node;
    return link / 2 == loss.link / 2 && weft_link_cables(fabric, link) == 1;
}

static aftermath make_aftermath(const weft_outage_study *study, weft_loss loss) {
    const weft_fabric *fabric = study->fabric;
    weft_fabric *damaged = weft_fabric_without(fabric, loss);
    aftermath after = {study, damaged, WEFT_NEW(int, fabric->links),
                       WEFT_NEW(double, damaged->links), WEFT_NEW(bool, fabric->hosts)};
    for (int link = 0, kept = 0; link < fabric->links; link++) { // the others keep their order
        after.links[link] = is_lost(fabric, loss, link) ? -1 : kept++;
        if (after.links[link] >= 0)
            after.bytes[after.links[link]] = study->bytes[link];
    }
    return after;
}

// The piece of the damaged network that a host's link leads to, or -1.
static int piece_at(const aftermath *after, int link) {
    int kept = after->links[link];
    return kept < 0 ? -1 : after->damaged->component[after->damaged->to[kept]];
}

// Of the pieces into which a part of the network falls, that with most hosts is "the rest".
static int find_cut_off(aftermath *after) {
    const weft_fabric *fabric = after->study->fabric;
    WEFT_SCOPED int *sizes = WEFT_NEW(int, after->damaged->components);
    WEFT_SCOPED int *largest = WEFT_NEW(int, fabric->components); // plus one
    WEFT_SCOPED weft_ints host_links = {0};
    for (int adapter = 0; adapter < fabric->adapters; adapter++) {
        weft_each_link (link, fabric, adapter) {
            if (fabric->owner[adapter] >= 0 && piece_at(after, link) >= 0)
                WEFT_PUSH(host_links, link);
        }
    }
    for (size_t i = 0; i < host_links.count; i++) {
        int link = host_links.items[i], piece = piece_at(after, link);
        int *best = &largest[fabric->component[fabric->to[link]]];
        if (++sizes[piece] > (*best ? sizes[*best - 1] : 0))
            *best = piece + 1;
    }
    int count = fabric->hosts;
    memset(after->cut_off, true, (size_t)fabric->hosts);
    for (size_t i = 0; i < host_links.count; i++) {
        int link = host_links.items[i], host = fabric->owner[weft_link_from(fabric, link)];
        bool joined = piece_at(after, link) + 1 == largest[fabric->component[fabric->to[link]]];
        count -= joined && after->cut_off[host];
        after->cut_off[host] &= !joined;
    }
    return count;
}

static const weft_demand *message_of(const weft_outage_study *study, int flow) {
    return &study->traffic->messages.items[flow / study->batch->pieces];
}

// Takes the flows that crossed the lost part off the network, and lists them once each.
static weft_ints lift_flows(aftermath *after) {
    const weft_outage_study *study = after->study;
    const weft_batch *batch = study->batch;
    weft_ints flows = {0};
    WEFT_SCOPED bool *lifted = WEFT_NEW(bool, batch->count);
    for (int link = 0; link < study->fabric->links; link++) {
        int end = after->links[link] < 0 ? study->crossing.first[link + 1] : 0;
        for (int i = study->crossing.first[link]; i < end; i++) {
            int flow = study->crossing.items[i];
            if (!lifted[flow])
                WEFT_PUSH(flows, flow);
            lifted[flow] = true;
        }
    }
    for (size_t i = 0; i < flows.count; i++) {
        const weft_net_flow *flow = &batch->flows[flows.items[i]];
        for (int hop = 0; hop < flow->hops; hop++) {
            int kept = after->links[batch->fabric_links[weft_flow_path(batch, flow)[hop]]];
            if (kept >= 0)
                after->bytes[kept] -= flow->bytes;
        }
    }
    return flows;
}

// Flows to one host come together, so that the router measures its distances once. Returns how
// many times it must have.
static long reroute(aftermath *after, weft_outage *outage) {
    const weft_outage_study *study = after->study;
    WEFT_SCOPED weft_ints flows = lift_flows(after), path = {0};
    WEFT_SCOPED double *goals = WEFT_NEW(double, flows.count);
    for (size_t i = 0; i < flows.count; i++)
        goals[i] = study->hosts[message_of(study, flows.items[i])->destination];
    WEFT_SCOPED int *order = weft_order_by(goals, (int)flows.count);
    weft_router *router = weft_router_make(after->damaged);
    long searches = 0;
    for (size_t i = 0, latest_leaf = SIZE_MAX; i < flows.count; i++) {
        int flow = flows.items[order[i]], pieces = study->batch->pieces;
        weft_route_request request = {
            .source = study->hosts[message_of(study, flow)->source],
            .destination = (int)goals[order[i]],
            .turn = flow / pieces,
            .bytes = study->batch->flows[flow].bytes,
            .piece = flow % pieces,
            .carried = study->fabric->routing == WEFT_ROUTING_ADAPTIVE ? after->bytes : NULL};
        path.count = 0;
        if (after->cut_off[request.source] || after->cut_off[request.destination] ||
            weft_route_message(router, &request, &path)) {
            outage->dropped += request.bytes;
            continue;
        }
        outage->rerouted += request.bytes;
        for (size_t hop = 0; hop < path.count; hop++)
            after->bytes[path.items[hop]] += request.bytes;
        size_t leaf = (size_t)weft_adapter_switch(study->fabric, request.destination);
        searches += leaf != latest_leaf;
        latest_leaf = leaf;
    }
    weft_router_free(router);
    outage->rerouted /= fmax(study->all_bytes, 1);
    outage->dropped /= fmax(study->all_bytes, 1);
    return searches;
}

static weft_outage examine(const weft_outage_study *study, weft_loss loss, double *busy,
                           weft_ints *cut_off, double *work) {
    const weft_fabric *fabric = study->fabric;
    WEFT_FREED_BY(free_aftermath) aftermath after = make_aftermath(study, loss);
    weft_outage outage = {loss, find_cut_off(&after), .bottleneck = -1};
    long searches = reroute(&after, &outage);
    *work += (double)fabric->links * (double)(WORK_TO_COPY_LINK + searches);
    for (int link = 0; link < fabric->links; link++) {
        int kept = after.links[link];
        double seconds = kept < 0 ? 0 : fmax(after.bytes[kept], 0) / after.damaged->rate[kept];
        if (busy)
            busy[link] = seconds;
        if (seconds > outage.seconds) {
            outage.seconds = seconds;
            outage.bottleneck = link;
        }
    }
    for (int host = 0; cut_off && host < fabric->hosts; host++) {
        if (after.cut_off[host])
            WEFT_PUSH(*cut_off, host);
    }
    return outage;
}

weft_outage weft_outage_of(const weft_outage_study *study, weft_loss loss, double *busy,
                           weft_ints *cut_off) {
    return examine(study, loss, busy, cut_off, &(double){0});
}

static bool has_hosts(const weft_fabric *fabric, int node) {
    weft_each_link (link, fabric, node) {
        if (fabric->owner[fabric->to[link]] >= 0)
            return true;
    }
    return false;
}

// By link between switches, a guess at the busiest link's time without it: its load, shared out
// among the other cables that leave its switch for the same level. Never above twice the usual.
static double *guess_seconds(const weft_outage_study *study) {
    const weft_fabric *fabric = study->fabric;
    double *guesses = WEFT_NEW(double, fabric->links);
    for (int node = fabric->adapters; node < fabric->nodes; node++) {
        int cables[3] = {0}; // down, across and up
        for (int pass = 0; pass < 2; pass++) {
            weft_each_link (link, fabric, node) {
                int rise = fabric->level[fabric->to[link]] - fabric->level[node];
                int *alike = &cables[1 + (rise > 0) - (rise < 0)];
                if (!weft_joins_switches(fabric, link))
                    continue;
                if (pass == 0)
                    *alike += weft_link_cables(fabric, link);
                else
                    guesses[link] = fmax(study->busy[link], study->busy[link ^ 1]) *
                                    (1 + 1.0 / WEFT_MAX(*alike - 1, 1));
            }
        }
    }
    return guesses;
}

typedef struct {
    WEFT_ARRAY(weft_loss) losses;
    WEFT_ARRAY(double) keys; // the likeliest to be costly have the lowest
} suspects;

static suspects list_suspects(const weft_outage_study *study, weft_part_kind kind) {
    const weft_fabric *fabric = study->fabric;
    WEFT_SCOPED int *stranded = weft_count_stranded(fabric);
    WEFT_SCOPED double *guesses = guess_seconds(study);
    double one_host = study->seconds > 0 ? 4 * study->seconds : 1; // outweighs any guess
    suspects all = {0};
    for (int link = 0; kind == WEFT_PARTS_CABLES && link < fabric->links; link += 2) {
        if (!weft_joins_switches(fabric, link))
            continue;
        double guess = fmax(guesses[link], guesses[link + 1]);
        WEFT_PUSH(all.losses, (weft_loss){.link = link, .node = -1});
        int hosts = stranded[fabric->nodes + link / 2];
        WEFT_PUSH(all.keys, -guess - one_host * hosts);
    }
    for (int node = fabric->adapters; kind != WEFT_PARTS_CABLES && node < fabric->nodes; node++) {
        if (has_hosts(fabric, node) != (kind == WEFT_PARTS_LEAVES))
            continue;
        double guess = 0;
        weft_each_link (link, fabric, node)
            guess = fmax(guess, guesses[link ^ 1]);
        WEFT_PUSH(all.losses, (weft_loss){.link = -1, .node = node});
        WEFT_PUSH(all.keys, -guess - one_host * stranded[node]);
    }
    return all;
}

static int compare_outages(const void *one, const void *other) {
    const weft_outage *first = one, *second = other;
    if (first->cut_off != second->cut_off)
        return second->cut_off - first->cut_off;
    if ((float)first->seconds != (float)second->seconds) // whatever the order of the sums
        return first->seconds > second->seconds ? -1 : 1;
    if ((float)first->rerouted != (float)second->rerouted)
        return first->rerouted > second->rerouted ? -1 : 1;
    return first->loss.link + first->loss.node - second->loss.link - second->loss.node;
}

weft_outage_ranking weft_outage_rank(const weft_outage_study *study, weft_part_kind kind,
                                     int least) {
    suspects all = list_suspects(study, kind);
    weft_outage_ranking ranking = {.parts = (int)all.losses.count};
    WEFT_SCOPED int *order = weft_order_by(all.keys.items, ranking.parts);
    double work = 0;
    for (int i = 0; i < ranking.parts && (i < least || work < WORK_IN_RANKING); i++)
        WEFT_PUSH(ranking.outages, examine(study, all.losses.items[order[i]], NULL, NULL, &work));
    if (ranking.parts)
        qsort(ranking.outages.items, ranking.outages.count, sizeof(weft_outage), compare_outages);
    free(all.losses.items);
    free(all.keys.items);
    return ranking;
}

// An all-to-all is the sum of all shifts, and a sample takes one from each of some equal ranges.
static void add_shifts(const int *ranks, int count, int most_shifts, weft_traffic *traffic) {
    uint64_t seed = (uint64_t)count;
    long others = count - 1, shifts = WEFT_MIN(others, most_shifts);
    for (long i = 0; i < shifts; i++) {
        int from = (int)(i * others / shifts), to = (int)((i + 1) * others / shifts);
        int shift = 1 + from + weft_random_below(&seed, to - from);
        for (int at = 0; at < count; at++)
            WEFT_PUSH(traffic->messages,
                      (weft_demand){ranks[at], ranks[(at + shift) % count], UNIFORM_BYTES, 0});
    }
}

int weft_uniform_traffic(const weft_fabric *fabric, const weft_ints *hosts, weft_traffic *traffic) {
    int ranks = (int)hosts->count, most_shifts = WEFT_MAX(UNIFORM_MESSAGES / ranks, LEAST_SHIFTS);
    WEFT_SCOPED int *parts = WEFT_NEW(int, ranks);
    for (int rank = 0; rank < ranks; rank++)
        parts[rank] = fabric->component[hosts->items[rank]];
    WEFT_FREED_BY(weft_buckets_free)
    weft_buckets members = weft_buckets_make(parts, ranks, fabric->components);
    bool sampled = false;
    traffic->ranks = ranks;
    for (int part = 0; part < fabric->components; part++) {
        int count = members.first[part + 1] - members.first[part];
        add_shifts(members.items + members.first[part], count, most_shifts, traffic);
        sampled |= count - 1 > most_shifts;
    }
    return sampled ? most_shifts : 0;
}
