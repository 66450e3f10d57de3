// The model against a packet-level simulator. There each link keeps a queue for each flow and sends
// one packet from each in turn, and a flow has a window of packets in flight. Round-robin links
// with windows approach max-min fairness as packets shrink (Hahne, 1991).
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cases.h"
#include "flow/model.h"

enum { WINDOW = 24, FLOWS = 24, LONGEST_PATH = 16 };

typedef struct {
    const weft_batch *batch;
    double packet, now;
    long unsent[FLOWS], undelivered[FLOWS];
    int queued[FLOWS][LONGEST_PATH];
    int *turn, *hop;  // by link: the flow that it last served, and where on that flow's path it is
    weft_heap events; // a link finishing a packet; or, after the links, a flow starting
} network;

static void serve(network *state, int link) {
    const weft_batch *batch = state->batch;
    for (int i = 1; i <= batch->count && !state->events.place[link]; i++) {
        int flow = (state->turn[link] + i) % batch->count;
        for (int hop = 0; hop < batch->flows[flow].hops; hop++) {
            if (weft_flow_path(batch, &batch->flows[flow])[hop] != link ||
                !state->queued[flow][hop])
                continue;
            state->queued[flow][hop]--;
            state->turn[link] = flow;
            state->hop[link] = hop;
            weft_heap_set(&state->events, link, state->now + state->packet / batch->capacity[link]);
        }
    }
}

static void enqueue(network *state, int flow, int hop) {
    state->queued[flow][hop]++;
    serve(state, weft_flow_path(state->batch, &state->batch->flows[flow])[hop]);
}

static void inject(network *state, int flow, int packets) {
    for (; packets && state->unsent[flow]; packets--, state->unsent[flow]--)
        enqueue(state, flow, 0);
}

static void send_packets(const weft_batch *batch, double packet, double *finish) {
    network state = {batch, packet, .turn = WEFT_NEW(int, batch->links),
                     .hop = WEFT_NEW(int, batch->links),
                     .events = weft_heap_make(batch->links + batch->count)};
    for (int flow = 0; flow < batch->count; flow++) {
        CHECK(batch->flows[flow].hops <= LONGEST_PATH);
        state.unsent[flow] = state.undelivered[flow] = lround(batch->flows[flow].bytes / packet);
        finish[flow] = batch->flows[flow].start;
        if (batch->flows[flow].hops)
            weft_heap_set(&state.events, batch->links + flow, batch->flows[flow].start);
    }
    while (state.events.count) {
        state.now = state.events.entries[0].key;
        int link = weft_heap_pop(&state.events);
        if (link >= batch->links) {
            inject(&state, link - batch->links, WINDOW);
            continue;
        }
        int flow = state.turn[link], next = state.hop[link] + 1;
        if (next < batch->flows[flow].hops)
            enqueue(&state, flow, next);
        else if (--state.undelivered[flow])
            inject(&state, flow, 1);
        else
            finish[flow] = state.now;
        serve(&state, link);
    }
    free(state.turn);
    free(state.hop);
    weft_heap_free(&state.events);
}

int main(void) {
    static const double packets[] = {100, 20, 4};
    double worst[WEFT_COUNT(packets)] = {0}; // error in a flow's finish, as a share of the batch's
    for (uint64_t seed = 0; seed < 14; seed++) {
        test_case made = make_case(seed, FLOWS, seed % 2);
        double fluid[FLOWS], discrete[FLOWS], seconds = weft_simulate(&made.batch, 0, fluid);
        for (size_t size = 0; size < WEFT_COUNT(packets); size++) {
            send_packets(&made.batch, packets[size], discrete);
            for (int flow = 0; flow < FLOWS; flow++)
                worst[size] = fmax(worst[size], fabs(discrete[flow] - fluid[flow]) / seconds);
        }
        free_case(&made);
    }
    fprintf(stderr, "worst errors: %g %g %g\n", worst[0], worst[1], worst[2]);
    CHECK(worst[1] < worst[0] / 2);
    CHECK(worst[2] < worst[1] / 3);
    CHECK(worst[2] < 0.01);
    return 0;
}
