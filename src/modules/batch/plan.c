#include "modules/batch/plan.h"

#include "flow/schedule.h"
#include "modules/batch/site.h"

typedef struct {
    weft_traffic traffic;
    weft_batch batch;
    weft_ints sends; // by flow: its place in its sender's row
} scene;

// A rank on an unknown host is left out, and so plans for itself.
static int lay_out(scene *made, const weft_row *rows, int ranks) {
    const weft_fabric *fabric;
    WEFT_TRY(weft_site_fabric(&fabric));
    int *hosts = WEFT_NEW(int, ranks);
    for (int rank = 0; rank < ranks; rank++)
        hosts[rank] = rows[rank].host < fabric->hosts ? rows[rank].host : -1;
    made->traffic.ranks = ranks;
    for (int rank = 0; rank < ranks; rank++) {
        for (size_t i = 0; hosts[rank] >= 0 && i < rows[rank].sends.count; i++) {
            const weft_portion *send = &rows[rank].sends.items[i];
            if (send->rank < 0 || send->rank >= ranks || hosts[send->rank] < 0)
                continue;
            WEFT_PUSH(made->traffic.messages,
                      (weft_message){rank, (int)send->rank, (double)send->bytes, 0});
            WEFT_PUSH(made->sends, (int)i);
        }
    }
    weft_router *router = weft_router_make(fabric);
    int failure = weft_batch_route(&made->batch, router, &made->traffic, hosts, 0);
    weft_router_free(router);
    free(hosts);
    return failure;
}

static void add_stretch(const scene *laid, weft_row *rows, int flow, double begin, double bytes,
                        double rate) {
    weft_course *course = &rows[laid->traffic.messages.items[flow].source].course;
    WEFT_PUSH(*course,
              (weft_stretch){begin, bytes / rate, (uint64_t)bytes, laid->sends.items[flow]});
}

static void pace(scene *laid, weft_row *rows) {
    weft_schedule_paced(&laid->batch, weft_site.headroom);
    for (int i = 0; i < laid->batch.count; i++)
        add_stretch(laid, rows, i, 0, laid->batch.flows[i].bytes, laid->batch.flows[i].limit);
}

// No barrier parts the rounds: each rank keeps to their times by its own clock.
static void divide(scene *laid, weft_row *rows) {
    weft_rounds plan = weft_schedule_rounds(&laid->batch, &laid->traffic, 0, weft_site.headroom);
    for (size_t i = 0; i < plan.pieces.count; i++) {
        const weft_piece *piece = &plan.pieces.items[i];
        double rate = weft_flow_capacity(&laid->batch, &laid->batch.flows[piece->flow]);
        add_stretch(laid, rows, piece->flow, plan.starts[piece->round], piece->bytes,
                    rate / (1 + weft_site.headroom));
    }
    weft_rounds_free(&plan);
}

static int plan_by(void (*method)(scene *laid, weft_row *rows), weft_row *rows, int ranks) {
    scene laid = {0};
    int failure = lay_out(&laid, rows, ranks);
    if (!failure)
        method(&laid, rows);
    weft_batch_free(&laid.batch);
    weft_traffic_free(&laid.traffic);
    free(laid.sends.items);
    return failure;
}

int weft_plan_paced(weft_row *rows, int ranks) {
    return plan_by(pace, rows, ranks);
}

int weft_plan_rounds(weft_row *rows, int ranks) {
    return plan_by(divide, rows, ranks);
}
