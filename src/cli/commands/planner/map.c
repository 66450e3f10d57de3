#include "plan/map.h"

#include <stdio.h>

#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/page.h"
#include "flow/batch.h"

static weft_scene scene;

// The scene's batch is in the given order, and its hosts are in the new one.
static int write_page(FILE *page, const weft_map_times *times) {
    double seconds = times->unmapped_seconds;
    WEFT_FREED_BY(weft_batch_free) weft_batch mapped;
    WEFT_TRY(weft_batch_spread(&mapped, scene.router, &scene.traffic, scene.hosts.items,
                               scene.batch.latency));
    json_auto_t *orders = json_pack("[{ss sf} {ss sf}]", "order", "Given", "seconds", seconds,
                                    "order", "New", "seconds", times->seconds);
    weft_page_bars(page, "The traffic's time", orders, "order", "seconds");
    weft_page_load(page, "Load in the given order", scene.fabric, &scene.batch, seconds);
    weft_page_load(page, "Load in the new order", scene.fabric, &mapped, seconds);
    fputs(WEFT_PAGE_END, page);
    return WEFT_OK;
}

static int run(const weft_arguments *arguments, json_t *result) {
    WEFT_TRY(weft_open_scene(arguments, &scene));
    if (scene.traffic.by_host)
        return weft_fail(WEFT_ERR_INPUT, "%s names hosts, so it has no ranks to place",
                         arguments->operands[1]);
    WEFT_TRY(weft_need_host_names(scene.fabric));
    weft_map_times times;
    WEFT_TRY(weft_map(scene.router, &scene.traffic, scene.batch.latency, scene.tolerance,
                      scene.hosts.items, &times));
    weft_put_real(result, "seconds", times.seconds);
    weft_put_real(result, "unmapped_seconds", times.unmapped_seconds);
    weft_put_real(result, "scotch_seconds", times.scotch_seconds);
    json_object_set_new(result, "hosts",
                        weft_host_names(scene.fabric, scene.hosts.items, scene.traffic.ranks));
    weft_put_scene_assumptions(result, &scene);
    FILE *file = weft_option_output(arguments, "hostfile");
    for (int rank = 0; file && rank < scene.traffic.ranks; rank++)
        fprintf(file, "%s\n", scene.fabric->host_names.items[scene.hosts.items[rank]]);
    FILE *page = weft_page_begin(arguments, result);
    return page ? write_page(page, &times) : WEFT_OK;
}

const weft_command weft_command_map = {
    .name = "map",
    .operands = "FABRIC TRAFFIC",
    .summary = "Order a job's ranks on its hosts so that its traffic ends sooner",
    .details = WEFT_FABRIC_HELP "\n\n" WEFT_TRAFFIC_HELP,
    .options =
        (const weft_option[]){
            WEFT_SCENE_OPTIONS,
            {"hostfile", "FILE", "write each rank's host, for mpiexec or srun -m arbitrary"},
            WEFT_PAGE_OPTION,
            {0},
        },
    .run = run,
};
