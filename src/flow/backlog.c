// Where queues build. While bursts pour into a link from inputs that together are faster than it,
// the share of them that it cannot pass on waits in the switch.

#include "base/array.h"
#include "base/base.h"
#include "base/order.h"
#include "flow/batch.h"
#include "flow/model.h"

// By link, the total speed of the distinct links from which flows enter it.
static double *input_speeds(const weft_batch *batch) {
    WEFT_SCOPED weft_ints entered = {0}, left = {0};
    for (const weft_net_flow *flow = batch->flows; flow < batch->flows + batch->count; flow++) {
        for (int hop = 1; hop < flow->hops && weft_flow_moves(flow); hop++) {
            WEFT_PUSH(left, weft_flow_path(batch, flow)[hop - 1]);
            WEFT_PUSH(entered, weft_flow_path(batch, flow)[hop]);
        }
    }
    WEFT_FREED_BY(weft_buckets_free)
    weft_buckets turns = weft_buckets_make(entered.items, (int)entered.count, batch->links);
    double *speeds = WEFT_NEW(double, batch->links);
    WEFT_SCOPED int *counted_for = WEFT_NEW(int, batch->links); // plus one
    for (int link = 0; link < batch->links; link++) {
        for (int i = turns.first[link]; i < turns.first[link + 1]; i++) {
            int input = left.items[turns.items[i]];
            speeds[link] += counted_for[input] == link + 1 ? 0 : batch->capacity[input];
            counted_for[input] = link + 1;
        }
    }
    return speeds;
}

static void add_burst(const weft_batch *batch, int number, double burst, int sign, double *bursts,
                      double *peaks) {
    const weft_net_flow *flow = &batch->flows[number];
    for (int hop = 1; hop < flow->hops; hop++) {
        int link = weft_flow_path(batch, flow)[hop];
        bursts[link] += sign * WEFT_MIN(flow->bytes, burst);
        peaks[link] = WEFT_MAX(peaks[link], bursts[link]);
    }
}

double *weft_backlogs(const weft_batch *batch, const double *finish, double burst) {
    WEFT_SCOPED double *bursts = WEFT_NEW(double, batch->links);
    double *peaks = WEFT_NEW(double, batch->links);
    WEFT_SCOPED int *arrivals = weft_batch_arrivals(batch);
    WEFT_SCOPED int *endings = weft_order_by(finish, batch->count);
    for (int arrived = 0, ended = 0; arrived < batch->count; arrived++) {
        double now = weft_flow_ready(batch, &batch->flows[arrivals[arrived]]);
        for (; ended < batch->count && finish[endings[ended]] <= now; ended++)
            add_burst(batch, endings[ended], burst, -1, bursts, peaks);
        add_burst(batch, arrivals[arrived], burst, 1, bursts, peaks);
    }
    WEFT_SCOPED double *speeds = input_speeds(batch);
    for (int link = 0; link < batch->links; link++) {
        double capacity = batch->capacity[link];
        peaks[link] *= speeds[link] > capacity ? 1 - capacity / speeds[link] : 0;
    }
    return peaks;
}
