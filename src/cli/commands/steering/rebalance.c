// A greedy search moves or swaps ranks for as long as that keeps noticeably more bytes within
// hosts. The model then judges the result, on the real network if one is given.

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/setting.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/steering/client.h"
#include "cli/commands/steering/search.h"
#include "fabric/fabric.h"
#include "fabric/route.h"
#include "flow/batch.h"
#include "flow/model.h"
#include "flow/traffic.h"

static const double LEAST_GAIN = 0.01, TOLERANCE = 0.01;

typedef struct {
    int rank;
    double bytes;
} edge;

typedef struct {
    int first, place;       // its host now, and in the proposal
    WEFT_ARRAY(edge) edges; // what it sends, and what it receives
} member;

static struct {
    int size;
    member *ranks;
    weft_names hosts;
    int *room; // by host: how many more ranks it may take
    weft_traffic traffic;
    weft_fabric *fabric;
    weft_router *router;
} job;

typedef struct {
    int host, partner; // that goes the other way, or -1
    double bytes;      // that it keeps off the network
} change;

static int read_layout(const json_t *status, long most) {
    job.size = (int)json_array_size(status);
    job.ranks = WEFT_NEW(member, job.size);
    job.room = WEFT_NEW(int, job.size);
    for (int rank = 0; rank < job.size; rank++) {
        json_t *own = json_array_get(status, (size_t)rank), *peer;
        int host = weft_names_add(&job.hosts, weft_member_text(own, "host"));
        job.ranks[rank].place = job.ranks[rank].first = host;
        job.room[host]--;
        size_t index;
        json_array_foreach (json_object_get(own, "peers"), index, peer) {
            int other = (int)weft_member_number(peer, "rank");
            double bytes = (double)weft_member_number(peer, "bytes");
            if (other >= job.size || bytes <= 0)
                continue;
            WEFT_TRY(weft_traffic_add(&job.traffic, (weft_demand){rank, other, bytes, 0}));
            WEFT_PUSH(job.ranks[rank].edges, (edge){other, bytes});
            WEFT_PUSH(job.ranks[other].edges, (edge){rank, bytes});
        }
    }
    for (int host = 0; host < job.hosts.count; host++)
        job.room[host] = most ? job.room[host] + (int)most : 0;
    return WEFT_OK;
}

// What `rank` alone would gain, if `partner` did not count.
static double gain(int rank, int host, int partner) {
    const member *own = &job.ranks[rank];
    double bytes = 0;
    for (size_t i = 0; i < own->edges.count; i++) {
        edge next = own->edges.items[i];
        int there = job.ranks[next.rank].place;
        if (next.rank == partner)
            continue;
        if (there == host)
            bytes += next.bytes;
        else if (there == own->place)
            bytes -= next.bytes;
    }
    return bytes;
}

static void consider_swaps(int rank, int host, change *best) {
    for (int partner = 0; partner < job.size; partner++) {
        if (job.ranks[partner].place != host)
            continue;
        double both = gain(rank, host, partner) + gain(partner, job.ranks[rank].place, rank);
        if (both > best->bytes)
            *best = (change){host, partner, both};
    }
}

static bool improve(int rank) {
    member *own = &job.ranks[rank];
    WEFT_SCOPED double *pull = WEFT_NEW(double, job.hosts.count);
    double all = 0;
    for (size_t i = 0; i < own->edges.count; i++) {
        pull[job.ranks[own->edges.items[i].rank].place] += own->edges.items[i].bytes;
        all += own->edges.items[i].bytes;
    }
    change best = {.host = -1, .bytes = LEAST_GAIN * (all - pull[own->place])};
    for (int host = 0; host < job.hosts.count; host++) {
        double alone = pull[host] - pull[own->place];
        if (job.room[host] > 0 && alone > best.bytes)
            best = (change){host, -1, alone};
        // In a swap that gains, one of the two gains by itself.
        if (job.room[host] <= 0 && alone > 0)
            consider_swaps(rank, host, &best);
    }
    if (best.host < 0)
        return false;
    if (best.partner >= 0) {
        job.ranks[best.partner].place = own->place;
    } else {
        job.room[own->place]++;
        job.room[best.host]--;
    }
    own->place = best.host;
    return true;
}

static int predict(bool proposed, bool named, double *seconds) {
    WEFT_SCOPED int *hosts = WEFT_NEW(int, job.size);
    for (int rank = 0; rank < job.size; rank++) {
        hosts[rank] = proposed ? job.ranks[rank].place : job.ranks[rank].first;
        if (named)
            WEFT_TRY(weft_fabric_host(job.fabric, job.hosts.items[hosts[rank]], &hosts[rank]));
    }
    WEFT_FREED_BY(weft_batch_free) weft_batch batch;
    WEFT_TRY(weft_batch_route(&batch, job.router, &job.traffic, hosts, 0));
    *seconds = weft_simulate(&batch, TOLERANCE, NULL);
    return WEFT_OK;
}

static int judge(const weft_arguments *arguments, json_t *result) {
    const char *source = weft_option_text(arguments, "fabric", weft_setting("WEFT_FABRIC", NULL));
    WEFT_SCOPED char *star = weft_format("fat-tree:leaves=1,hosts=%d,spines=1", job.size);
    double before, after;
    WEFT_TRY(weft_open_fabric(arguments, source ?: star, &job.fabric));
    job.router = weft_router_make(job.fabric);
    WEFT_TRY(predict(false, source, &before));
    WEFT_TRY(predict(true, source, &after));
    bool worthwhile = after < (1 - 2 * TOLERANCE) * before;
    json_t *proposals = json_array();
    for (int rank = 0; rank < job.size; rank++) {
        member *own = &job.ranks[rank];
        own->place = worthwhile ? own->place : own->first;
        if (own->place != own->first)
            json_array_append_new(proposals, json_pack("{si ss ss}", "rank", rank, "from",
                                                       job.hosts.items[own->first], "to",
                                                       job.hosts.items[own->place]));
    }
    weft_put_real(result, "seconds", before);
    weft_put_real(result, "predicted_seconds", worthwhile ? after : before);
    weft_put_real(result, "gain", worthwhile ? 1 - after / before : 0);
    json_object_set_new(result, "proposals", proposals);
    return WEFT_OK;
}

static int apply(weft_client *client, json_t *result) {
    WEFT_SCOPED bool *chosen = WEFT_NEW(bool, job.size);
    int failure = WEFT_OK;
    for (int host = 0; !failure && host < job.hosts.count; host++) {
        for (int rank = 0; rank < job.size; rank++)
            chosen[rank] = job.ranks[rank].place == host;
        failure = weft_moves_make(client, chosen, job.hosts.items[host], result);
    }
    if (failure && json_array_size(json_object_get(result, "moves")))
        return weft_fail(failure, "%s, after the earlier moves; `weft status` shows the hosts",
                         weft_error_text());
    return failure;
}

static int rebalance(const weft_arguments *arguments, json_t *result) {
    long most = 0;
    WEFT_TRY(weft_option_integer(arguments, "ranks-per-host", 1, WEFT_MAX_RANKS, &most));
    WEFT_SCOPED_CLIENT client = {.arguments = arguments};
    WEFT_TRY(weft_moves_open(&client));
    WEFT_TRY(read_layout(client.answers, most));
    for (bool improving = true; improving;) {
        improving = false;
        for (int rank = 0; rank < job.size; rank++)
            improving |= improve(rank);
    }
    WEFT_TRY(judge(arguments, result));
    return weft_option_given(arguments, "apply") ? apply(&client, result) : WEFT_OK;
}

const weft_command weft_command_rebalance = {
    .name = "rebalance",
    .operands = "JOB",
    .summary = "Propose moves that bring together the ranks that talk most",
    .details =
        "The times are those that the network would need for all of the job's traffic so far,\n"
        "as it is placed now and as proposed. Only the job's present hosts are used.",
    .options =
        (const weft_option[]){
            {"apply", NULL, "make the moves"},
            {"ranks-per-host", "N", "let a host have that many (default: as many as it has)"},
            {"fabric", "FABRIC", "the network (default: WEFT_FABRIC, or else one switch)"},
            WEFT_FABRIC_OPTIONS,
            WEFT_MOVE_OPTIONS,
            {0}},
    .run = rebalance,
};
