// A greedy search moves or swaps ranks for as long as that keeps noticeably more bytes within
// hosts. The model then judges the result, on the real network if one is given.

#include "base/setting.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/steering/moves.h"
#include "flow/model.h"

static const double LEAST_GAIN = 0.01, TOLERANCE = 0.01;

typedef struct {
    int ranks;
    weft_names hosts;
    int *first, *place; // by rank: its host now, and in the proposal
    int *room;          // by host: how many more ranks it may take
    weft_traffic traffic;
    weft_traffic edges; // the same, in both directions, ordered by source
    int *starts;        // by rank, in `edges`
} layout;

typedef struct {
    int rank, host, partner; // that goes the other way, or -1
    double bytes;            // that it keeps off the network
} change;

static int compare_sources(const void *left, const void *right) {
    return ((const weft_demand *)left)->source - ((const weft_demand *)right)->source;
}

static int read_traffic(const json_t *status, layout *job) {
    size_t rank, index;
    json_t *each, *peer;
    json_array_foreach (status, rank, each) {
        json_array_foreach (json_object_get(each, "peers"), index, peer) {
            int other = (int)weft_member_number(peer, "rank");
            double bytes = (double)weft_member_number(peer, "bytes");
            if (other >= job->ranks || bytes <= 0)
                continue;
            WEFT_TRY(weft_traffic_add(&job->traffic, (weft_demand){(int)rank, other, bytes, 0}));
            WEFT_TRY(weft_traffic_add(&job->edges, (weft_demand){(int)rank, other, bytes, 0}));
            WEFT_TRY(weft_traffic_add(&job->edges, (weft_demand){other, (int)rank, bytes, 0}));
        }
    }
    weft_demand *edges = job->edges.messages.items;
    if (edges)
        qsort(edges, job->edges.messages.count, sizeof *edges, compare_sources);
    job->starts = weft_alloc_zero((size_t)job->ranks + 1, sizeof(int));
    for (size_t i = 0; i < job->edges.messages.count; i++)
        job->starts[edges[i].source + 1]++;
    for (int i = 0; i < job->ranks; i++)
        job->starts[i + 1] += job->starts[i];
    return WEFT_OK;
}

static int read_layout(const json_t *status, long most, layout *job) {
    job->ranks = (int)json_array_size(status);
    job->first = WEFT_NEW(int, job->ranks);
    job->place = WEFT_NEW(int, job->ranks);
    job->room = weft_alloc_zero((size_t)job->ranks, sizeof(int));
    for (int rank = 0; rank < job->ranks; rank++) {
        const char *host = weft_member_text(json_array_get(status, (size_t)rank), "host");
        job->place[rank] = job->first[rank] = weft_names_add(&job->hosts, host);
        job->room[job->first[rank]]--;
    }
    for (int host = 0; host < job->ranks; host++)
        job->room[host] = most ? job->room[host] + (int)most : 0;
    return read_traffic(status, job);
}

// What `rank` alone would gain, if `partner` did not count.
static double gain(const layout *job, int rank, int host, int partner) {
    double bytes = 0;
    for (int i = job->starts[rank]; i < job->starts[rank + 1]; i++) {
        const weft_demand *edge = &job->edges.messages.items[i];
        int there = job->place[edge->destination];
        if (edge->destination != partner)
            bytes += there == host ? edge->bytes : there == job->place[rank] ? -edge->bytes : 0;
    }
    return bytes;
}

static void consider(const layout *job, int rank, int host, change *best) {
    double alone = host == job->place[rank] ? 0 : gain(job, rank, host, -1);
    if (job->room[host] > 0 && alone > best->bytes)
        *best = (change){rank, host, -1, alone};
    // In a swap that gains, one of the two gains by itself.
    for (int partner = 0; alone > 0 && job->room[host] <= 0 && partner < job->ranks; partner++) {
        double both = job->place[partner] != host ? 0
                                                  : gain(job, rank, host, partner) +
                                                        gain(job, partner, job->place[rank], rank);
        if (both > best->bytes)
            *best = (change){rank, host, partner, both};
    }
}

static double crossing(const layout *job, int rank) {
    double bytes = 0;
    for (int i = job->starts[rank]; i < job->starts[rank + 1]; i++) {
        const weft_demand *edge = &job->edges.messages.items[i];
        bytes += job->place[edge->destination] == job->place[rank] ? 0 : edge->bytes;
    }
    return bytes;
}

static bool improve(layout *job, int rank) {
    change best = {.bytes = LEAST_GAIN * crossing(job, rank), .rank = -1};
    bool *tried = weft_alloc_zero((size_t)job->ranks, sizeof *tried);
    for (int i = job->starts[rank]; i < job->starts[rank + 1]; i++) {
        int host = job->place[job->edges.messages.items[i].destination];
        if (!tried[host])
            consider(job, rank, host, &best);
        tried[host] = true;
    }
    free(tried);
    if (best.rank < 0)
        return false;
    if (best.partner >= 0) {
        job->place[best.partner] = job->place[rank];
    } else {
        job->room[job->place[rank]]++;
        job->room[best.host]--;
    }
    job->place[rank] = best.host;
    return true;
}

static int predict(const layout *job, const int *place, const weft_fabric *fabric, bool named,
                   double *seconds) {
    int *hosts = memcpy(WEFT_NEW(int, job->ranks), place, (size_t)job->ranks * sizeof(int));
    int failure = WEFT_OK;
    for (int rank = 0; named && !failure && rank < job->ranks; rank++)
        failure = weft_fabric_host(fabric, job->hosts.items[place[rank]], &hosts[rank]);
    weft_router *router = weft_router_make(fabric);
    weft_batch batch = {0};
    failure = failure ?: weft_batch_route(&batch, router, &job->traffic, hosts, 0);
    *seconds = failure ? 0 : weft_simulate(&batch, TOLERANCE, NULL);
    weft_batch_free(&batch);
    weft_router_free(router);
    free(hosts);
    return failure;
}

static int judge(const weft_arguments *arguments, layout *job, json_t *result) {
    const char *source = weft_option_text(arguments, "fabric", weft_setting("WEFT_FABRIC", NULL));
    char *star = weft_format("fat-tree:leaves=1,hosts=%d,spines=1", job->ranks);
    weft_fabric *fabric = NULL;
    double before = 0, after = 0;
    int failure = weft_open_fabric(arguments, source ?: star, &fabric)
                      ?: predict(job, job->first, fabric, source, &before)
                             ?: predict(job, job->place, fabric, source, &after);
    weft_fabric_free(fabric);
    free(star);
    WEFT_TRY(failure);
    if (after >= (1 - 2 * TOLERANCE) * before) {
        memcpy(job->place, job->first, (size_t)job->ranks * sizeof(int));
        after = before;
    }
    weft_put_real(result, "seconds", before);
    weft_put_real(result, "predicted_seconds", after);
    weft_put_real(result, "gain", before > 0 ? 1 - after / before : 0);
    return WEFT_OK;
}

static json_t *proposals(const layout *job) {
    json_t *list = json_array();
    for (int rank = 0; rank < job->ranks; rank++) {
        char *const *names = job->hosts.items;
        if (job->place[rank] != job->first[rank])
            json_array_append_new(list, json_pack("{si ss ss}", "rank", rank, "from",
                                                  names[job->first[rank]], "to",
                                                  names[job->place[rank]]));
    }
    return list;
}

static int apply(const weft_arguments *arguments, weft_visit *visit, const layout *job,
                 json_t *result) {
    int failure = WEFT_OK;
    for (int host = 0; !failure && host < job->hosts.count; host++) {
        json_t *ranks = json_array();
        for (int rank = 0; rank < job->ranks; rank++)
            if (job->place[rank] == host && job->first[rank] != host)
                json_array_append_new(ranks, json_integer(rank));
        failure = weft_moves_make(arguments, visit, ranks, job->hosts.items[host], result);
        json_decref(ranks);
    }
    if (failure && json_array_size(json_object_get(result, "moves")))
        return weft_fail(failure, "%s, after the earlier moves; `weft status` shows the hosts",
                         weft_error_text());
    return failure;
}

static int rebalance(const weft_arguments *arguments, json_t *result) {
    long most = 0;
    WEFT_TRY(weft_option_integer(arguments, "ranks-per-host", 1, WEFT_MAX_RANKS, &most));
    weft_visit visit = {0};
    layout job = {0};
    json_t *status = NULL;
    int failure = weft_moves_open(arguments, &visit, &status) ?: read_layout(status, most, &job);
    for (bool improving = !failure; improving;) {
        improving = false;
        for (int rank = 0; rank < job.ranks; rank++)
            improving |= improve(&job, rank);
    }
    failure = failure ?: judge(arguments, &job, result);
    if (!failure)
        json_object_set_new(result, "proposals", proposals(&job));
    if (!failure && weft_option_given(arguments, "apply"))
        failure = apply(arguments, &visit, &job, result);
    weft_visit_close(&visit);
    json_decref(status);
    weft_names_free(&job.hosts);
    weft_traffic_free(&job.traffic);
    weft_traffic_free(&job.edges);
    free(job.first);
    free(job.place);
    free(job.room);
    free(job.starts);
    return failure;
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
