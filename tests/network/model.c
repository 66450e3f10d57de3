// Properties of the model and the schedules, on seeded random cases.
#include "flow/model.h"

#include <math.h>
#include <stdlib.h>

#include "cases.h"
#include "flow/schedule.h"
#include "flow/sharing.h"

enum { FLOWS = 300 };

// The definition: no link is over, and each flow is at its limit or is the largest on a full link.
static void check_fair(const weft_sharing *sharing, const bool *active) {
    const weft_batch *batch = sharing->batch;
    double *load = WEFT_NEW(double, batch->links), *largest = WEFT_NEW(double, batch->links);
    for (int i = 0; i < batch->count; i++) {
        for (int hop = 0; active[i] && hop < batch->flows[i].hops; hop++) {
            int link = weft_flow_path(batch, &batch->flows[i])[hop];
            load[link] += sharing->flows[i].rate;
            largest[link] = fmax(largest[link], sharing->flows[i].rate);
            CHECK(load[link] <= batch->capacity[link] * (1 + 1e-9));
        }
    }
    for (int i = 0; i < batch->count; i++) {
        double rate = sharing->flows[i].rate;
        bool held = !active[i] || near(batch->flows[i].limit, rate, 1e-9);
        for (int hop = 0; hop < batch->flows[i].hops; hop++) {
            int link = weft_flow_path(batch, &batch->flows[i])[hop];
            held |=
                near(load[link], batch->capacity[link], 1e-9) && near(rate, largest[link], 1e-9);
        }
        CHECK(held && rate <= batch->flows[i].limit);
    }
    free(load);
    free(largest);
}

static void rates_stay_fair(uint64_t seed) {
    test_case made = make_case(seed, FLOWS, false);
    for (int i = 0; i < FLOWS; i += 5)
        made.batch.flows[i].limit = 1e4 * (double)(1 + random_below(&seed, 20));
    weft_sharing sharing = weft_sharing_make(&made.batch);
    bool active[FLOWS] = {0};
    for (int added = 0; added < FLOWS; added++) {
        int leaver = (int)random_below(&seed, FLOWS);
        if ((active[added] = made.batch.flows[added].hops))
            weft_sharing_add(&sharing, added);
        if (active[leaver]) {
            weft_sharing_remove(&sharing, leaver);
            active[leaver] = false;
        }
        if (added % 50)
            weft_sharing_update(&sharing);
        else
            weft_sharing_fill(&sharing);
        check_fair(&sharing, active);
    }
    weft_sharing_free(&sharing);
    free_case(&made);
}

static void tolerance_holds(uint64_t seed) {
    test_case made = make_case(seed, seed % 4 < 2 ? 30 : FLOWS, seed % 2);
    double exact = weft_simulate(&made.batch, 0, NULL), bound = weft_batch_bound(&made.batch);
    double merged = weft_simulate(&made.batch, 0.01, NULL);
    CHECK(exact >= bound * (1 - 1e-9) && merged >= bound * (1 - 1e-6));
    CHECK(near(merged, exact, 0.01));
    free_case(&made);
}

static void check_unloaded(const weft_batch *batch, bool adapters_only) {
    double *load = WEFT_NEW(double, batch->links);
    for (const weft_net_flow *flow = batch->flows; flow < batch->flows + batch->count; flow++) {
        for (int hop = 0; weft_flow_moves(flow) && hop < flow->hops; hop++) {
            int link = weft_flow_path(batch, flow)[hop];
            if (!adapters_only || hop == 0 || hop == flow->hops - 1)
                CHECK((load[link] += flow->limit) <= batch->capacity[link] * (1 + 1e-9));
        }
    }
    free(load);
}

static void pacing_overloads_nothing(uint64_t seed) {
    test_case made = make_case(seed, FLOWS, false);
    double bound = weft_batch_bound(&made.batch);
    weft_schedule_paced(&made.batch, 0.03);
    check_unloaded(&made.batch, false);
    CHECK(near(weft_simulate(&made.batch, 0, NULL), 1.03 * bound, 1e-9));
    weft_schedule_local(&made.batch, 0);
    check_unloaded(&made.batch, true);
    CHECK(weft_simulate(&made.batch, 0, NULL) >= bound * (1 - 1e-9));
    free_case(&made);
}

static void rounds_share_no_link(uint64_t seed) {
    test_case made = make_case(seed, FLOWS, seed % 2);
    const weft_batch *batch = &made.batch;
    weft_rounds plan = weft_schedule_rounds(batch, &made.traffic, 0, 0);
    bool *taken = WEFT_NEW(bool, plan.rounds * batch->links);
    double sent[FLOWS] = {0};
    for (const weft_slice *piece = plan.pieces.items; piece < plan.pieces.items + plan.pieces.count;
         piece++) {
        const weft_net_flow *flow = &batch->flows[piece->flow];
        double start = plan.starts[piece->round];
        double end = piece->round + 1 < plan.rounds ? plan.starts[piece->round + 1] : plan.seconds;
        CHECK(start >= flow->start);
        CHECK(start + piece->bytes / weft_flow_capacity(batch, flow) <= end * (1 + 1e-9));
        sent[piece->flow] += piece->bytes;
        for (int hop = 0; hop < flow->hops; hop++) {
            bool *slot = &taken[piece->round * batch->links + weft_flow_path(batch, flow)[hop]];
            CHECK(!*slot);
            *slot = true;
        }
    }
    for (int i = 0; i < FLOWS; i++)
        CHECK(sent[i] == (batch->flows[i].hops ? batch->flows[i].bytes : 0));
    free(taken);
    weft_rounds_free(&plan);
    free_case(&made);
}

// Link 0 is the adapter of a sender, and the others are those of its receivers and of other
// senders.
static void one_rank_plans_alone(void) {
    weft_net_flow flows[] = {{.bytes = 100, .first = 0, .hops = 2},
                             {.bytes = 300, .first = 2, .hops = 2},
                             {.bytes = 0, .first = 4, .hops = 2},
                             {.bytes = 50, .first = 6, .hops = 2}};
    weft_batch batch = {.flows = flows,
                        .count = 4,
                        .paths = (int[]){0, 1, 0, 2, 0, 3, 4, 5},
                        .links = 6,
                        .capacity = (double[]){100, 10, 100, 100, 100, 100}};
    WEFT_SCOPED double *loads = weft_batch_loads(&batch);
    CHECK(loads[0] == 4 && loads[5] == 0.5);
    CHECK_EQ(weft_schedule_local(&batch, 0), 3);
    CHECK(flows[0].limit == 10 && flows[1].limit == 75 && isinf(flows[2].limit));
}

// So many links spread over many rungs of the ladder.
static void a_large_network_is_filled_fairly(void) {
    test_case made = {.fabric = open_fabric("fat-tree:k=12")};
    CHECK(!weft_traffic_generate("random:degree=5,bytes=1000", made.fabric->hosts, &made.traffic));
    weft_router *router = weft_router_make(made.fabric);
    CHECK(!weft_batch_route(&made.batch, router, &made.traffic, NULL, 0));
    weft_router_free(router);
    WEFT_SCOPED bool *active = WEFT_NEW(bool, made.batch.count);
    for (int i = 0; i < made.batch.count; i += 3)
        made.batch.flows[i].limit = 300.0 * (i + 1);
    weft_sharing sharing = weft_sharing_make(&made.batch);
    for (int i = 0; i < made.batch.count; i++) {
        active[i] = true;
        weft_sharing_add(&sharing, i);
    }
    weft_sharing_fill(&sharing);
    check_fair(&sharing, active);
    weft_sharing_free(&sharing);
    free_case(&made);
}

int main(void) {
    a_large_network_is_filled_fairly();
    for (uint64_t seed = 0; seed < 42; seed++) {
        rates_stay_fair(seed);
        tolerance_holds(seed);
        pacing_overloads_nothing(seed);
        rounds_share_no_link(seed);
    }
    one_rank_plans_alone();
    return 0;
}
