// Turns a whole batch into each rank's course.

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "engine/coll/batch.h"
#include "engine/peer/site.h"
#include "fabric/route.h"
#include "flow/batch.h"
#include "flow/schedule.h"
#include "flow/traffic.h"
#include "modules/batch/state.h"

// A rank on an unknown host is left out, and so plans for itself.
static void list_messages(const weft_batch_row *rows, const int *hosts, weft_traffic *traffic) {
    for (int rank = 0; rank < traffic->ranks; rank++) {
        for (size_t i = 0; hosts[rank] >= 0 && i < rows[rank].sends.count; i++) {
            const weft_portion *send = &rows[rank].sends.items[i];
            if (send->rank >= 0 && send->rank < traffic->ranks && hosts[send->rank] >= 0)
                WEFT_PUSH(traffic->messages,
                          (weft_demand){rank, (int)send->rank, (double)send->bytes, 0});
        }
    }
}

static void add_leg(weft_batch_row *rows, const weft_demand *message, double begin, double bytes,
                    double rate) {
    WEFT_PUSH(rows[message->source].course,
              (weft_leg){begin, bytes / rate, (uint64_t)bytes, message->destination});
}

static int plan_courses(weft_batch_row *rows, int ranks, bool in_rounds) {
    const weft_fabric *fabric = weft_site_fabric();
    WEFT_SCOPED int *hosts = WEFT_NEW(int, ranks);
    for (int rank = 0; rank < ranks; rank++)
        hosts[rank] = rows[rank].host < fabric->hosts ? rows[rank].host : -1;
    WEFT_FREED_BY(weft_traffic_free) weft_traffic traffic = {.ranks = ranks};
    WEFT_FREED_BY(weft_batch_free) weft_batch batch = {0};
    list_messages(rows, hosts, &traffic);
    weft_router *router = weft_router_make(fabric);
    int failure = weft_batch_route(&batch, router, &traffic, hosts, 0);
    weft_router_free(router);
    WEFT_TRY(failure);
    if (!in_rounds) {
        weft_schedule_paced(&batch, weft_site.headroom);
        for (int i = 0; i < batch.count; i++)
            add_leg(rows, &traffic.messages.items[i], 0, batch.flows[i].bytes,
                    batch.flows[i].limit);
        return WEFT_OK;
    }
    // No barrier parts the rounds: each rank keeps to their times by its own clock.
    weft_rounds plan = weft_schedule_rounds(&batch, &traffic, 0, weft_site.headroom);
    weft_rounds_sort(&plan);
    for (size_t i = 0; i < plan.pieces.count; i++) {
        const weft_slice *piece = &plan.pieces.items[i];
        add_leg(rows, &traffic.messages.items[piece->flow], plan.starts[piece->round], piece->bytes,
                weft_flow_capacity(&batch, &batch.flows[piece->flow]) / (1 + weft_site.headroom));
    }
    weft_rounds_free(&plan);
    return WEFT_OK;
}

int weft_plan_paced(weft_batch_row *rows, int ranks, bool together) {
    (void)together;
    return plan_courses(rows, ranks, false);
}

// Rounds need ranks to begin together.
int weft_plan_rounds(weft_batch_row *rows, int ranks, bool together) {
    return plan_courses(rows, ranks, together);
}
