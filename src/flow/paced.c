// The schedules that give each flow a rate.

#include "flow/local.h"
#include "flow/schedule.h"

void weft_schedule_paced(weft_batch *batch, double headroom) {
    double *loads = weft_batch_loads(batch);
    for (weft_flow *flow = batch->flows; flow < batch->flows + batch->count; flow++) {
        double busiest = 0;
        for (int hop = 0; hop < flow->hops; hop++)
            busiest = WEFT_MAX(busiest, loads[weft_flow_path(batch, flow)[hop]]);
        flow->limit = weft_flow_moves(flow) ? flow->bytes / (busiest * (1 + headroom)) : INFINITY;
    }
    free(loads);
}

// A path begins with its sender's adapter and ends with its receiver's.
static int end_link(const weft_batch *batch, const weft_flow *flow, bool receiver) {
    return weft_flow_path(batch, flow)[receiver ? flow->hops - 1 : 0];
}

static weft_buckets by_end_link(const weft_batch *batch, bool receiver) {
    int *keys = WEFT_NEW(int, batch->count);
    for (int i = 0; i < batch->count; i++)
        keys[i] = batch->flows[i].hops ? end_link(batch, &batch->flows[i], receiver) : -1;
    weft_buckets flows = weft_buckets_make(keys, batch->count, batch->links);
    free(keys);
    return flows;
}

static int gather_bytes(const weft_batch *batch, const weft_buckets *flows, int link,
                        double *bytes) {
    int first = flows->first[link], count = flows->first[link + 1] - first;
    for (int i = 0; i < count; i++)
        bytes[i] = batch->flows[flows->items[first + i]].bytes;
    return count;
}

int weft_schedule_local(weft_batch *batch, double headroom) {
    weft_buckets sends = by_end_link(batch, false), receives = by_end_link(batch, true);
    weft_adapter_load *loads = WEFT_NEW(weft_adapter_load, batch->links);
    weft_adapter_load *heard = WEFT_NEW(weft_adapter_load, batch->count);
    double *out = WEFT_NEW(double, batch->count), *in = WEFT_NEW(double, batch->count);
    double *rates = WEFT_NEW(double, batch->count);
    int most_sends = 0, most_receives = 0;
    for (int link = 0; link < batch->links; link++) {
        int sent = gather_bytes(batch, &sends, link, out);
        int received = gather_bytes(batch, &receives, link, in);
        loads[link] = weft_local_load(out, sent, in, received, batch->capacity[link]);
        most_sends = WEFT_MAX(most_sends, sent);
        most_receives = WEFT_MAX(most_receives, received);
    }
    for (int link = 0; link < batch->links; link++) {
        const int *own = sends.items + sends.first[link];
        int count = gather_bytes(batch, &sends, link, out);
        for (int i = 0; i < count; i++)
            heard[i] = loads[end_link(batch, &batch->flows[own[i]], true)];
        weft_local_rates(loads[link], out, heard, count, headroom, rates);
        for (int i = 0; i < count; i++)
            batch->flows[own[i]].limit = rates[i];
    }
    weft_buckets_free(&sends);
    weft_buckets_free(&receives);
    free(loads);
    free(heard);
    free(out);
    free(in);
    free(rates);
    return WEFT_MAX(most_sends, most_receives);
}
