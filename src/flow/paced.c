// The schedules that give each flow a rate.

#include <math.h>

#include "base/array.h"
#include "base/base.h"
#include "flow/batch.h"
#include "flow/schedule.h"

// A flow that moves nothing gets no limit.
static void pace(weft_net_flow *flow, double seconds, double headroom) {
    flow->limit = weft_flow_moves(flow) ? flow->bytes / (seconds * (1 + headroom)) : INFINITY;
}

void weft_schedule_paced(weft_batch *batch, double headroom) {
    WEFT_SCOPED double *loads = weft_batch_loads(batch);
    for (weft_net_flow *flow = batch->flows; flow < batch->flows + batch->count; flow++)
        pace(flow, weft_flow_most(batch, flow, loads), headroom);
}

// A path begins with its sender's adapter and ends with its receiver's, and no other crosses them.
int weft_schedule_local(weft_batch *batch, double headroom) {
    WEFT_SCOPED double *loads = weft_batch_loads(batch);
    WEFT_SCOPED int *messages = WEFT_NEW(int, batch->links);
    int most = 0;
    for (weft_net_flow *flow = batch->flows; flow < batch->flows + batch->count; flow++) {
        flow->limit = INFINITY;
        if (!flow->hops)
            continue;
        int out = weft_flow_path(batch, flow)[0], in = weft_flow_path(batch, flow)[flow->hops - 1];
        pace(flow, fmax(loads[out], loads[in]), headroom);
        messages[out]++;
        messages[in]++;
        most = WEFT_MAX(most, WEFT_MAX(messages[out], messages[in]));
    }
    return most;
}
