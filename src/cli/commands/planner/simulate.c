#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "base/setting.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/page.h"
#include "fabric/fabric.h"
#include "flow/batch.h"
#include "flow/model.h"

enum { LISTED_LINKS = 10, BURST_BYTES = 64 << 10 };

static weft_scene scene;

// Lists under `key` the links with the highest values, if those are above `threshold`, and returns
// how many such links there are in all. Frees the values.
static int list_links(double *values, double threshold, const char *key, const char *column,
                      json_t *result) {
    const weft_fabric *fabric = scene.fabric;
    json_t *rows = json_array();
    int count = 0;
    for (int link = 0; link < scene.batch.links; link++) {
        count += values[link] > threshold;
        values[link] = -values[link];
    }
    WEFT_SCOPED int *order = weft_order_by(values, scene.batch.links);
    for (int i = 0; i < WEFT_MIN(count, LISTED_LINKS); i++) {
        int link = scene.batch.fabric_links[order[i]];
        json_array_append_new(
            rows, json_pack("{ss ss sf}", "from", fabric->names[weft_link_from(fabric, link)], "to",
                            fabric->names[fabric->to[link]], column, -values[order[i]]));
    }
    json_object_set_new(result, key, rows);
    free(values);
    return count;
}

static int run(const weft_arguments *arguments, json_t *result) {
    WEFT_TRY(weft_open_scene(arguments, &scene));
    const weft_batch *batch = &scene.batch;
    uint64_t buffer;
    if (weft_parse_bytes(weft_option_text(arguments, "buffer", "256KiB"), &buffer))
        return weft_fail(WEFT_ERR_INPUT, "--buffer: %s", weft_error_text());
    WEFT_SCOPED double *finish = WEFT_NEW(double, batch->count);
    double seconds = weft_simulate(batch, scene.tolerance, finish), bytes = 0;
    weft_put_real(result, "seconds", seconds);
    weft_put_real(result, "bound_seconds", weft_batch_bound(batch));
    json_t *flows = json_array();
    for (size_t i = 0; i < scene.traffic.messages.count; i++) {
        double last = 0;
        for (int piece = 0; piece < batch->pieces; piece++)
            last = fmax(last, finish[i * batch->pieces + piece]);
        json_array_append_new(flows, json_real(last));
        bytes += scene.traffic.messages.items[i].bytes;
    }
    weft_put_whole(result, "ranks", scene.traffic.ranks);
    weft_put_whole(result, "messages", (long)scene.traffic.messages.count);
    weft_put_real(result, "bytes", bytes);
    double *loads = weft_batch_loads(batch), busiest = 0;
    for (int link = 0; link < batch->links; link++)
        busiest = WEFT_MAX(busiest, loads[link]);
    weft_put_whole(result, "bottleneck_links",
                   list_links(loads, 0.95 * busiest, "bottlenecks", "busy_seconds", result));
    weft_put_whole(result, "overflow_links",
                   list_links(weft_backlogs(batch, finish, (double)BURST_BYTES / batch->pieces),
                              (double)buffer, "overflows", "backlog_bytes", result));
    json_object_set_new(result, "flows", flows);
    weft_put_scene_assumptions(result, &scene);
    FILE *page = weft_page_begin(arguments, result);
    if (page) {
        weft_page_load(page, "Load on the network", scene.fabric, batch, seconds);
        weft_page_table(page, "h2", "bottlenecks", json_object_get(result, "bottlenecks"));
        weft_page_table(page, "h2", "overflows", json_object_get(result, "overflows"));
        fputs(WEFT_PAGE_END, page);
    }
    return WEFT_OK;
}

const weft_command weft_command_simulate = {
    .name = "simulate",
    .operands = "FABRIC TRAFFIC",
    .summary = "Predict how long traffic takes on a network, and what limits it",
    .details = WEFT_FABRIC_HELP "\n\n" WEFT_TRAFFIC_HELP,
    .options =
        (const weft_option[]){
            WEFT_SCENE_OPTIONS,
            {"buffer", "SIZE", "of each switch port, for the list of overflows (256KiB)"},
            WEFT_PAGE_OPTION,
            {0},
        },
    .run = run,
    .withheld = "flows",
};
