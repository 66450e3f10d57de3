#include "plan/map.h"

#include "cli/commands/planner/page.h"

static void write_host_file(const void *subject, FILE *stream) {
    const weft_scene *scene = subject;
    for (int rank = 0; rank < scene->traffic.ranks; rank++)
        fprintf(stream, "%s\n", scene->fabric->host_names.items[scene->hosts.items[rank]]);
}

static int write_page(const weft_arguments *arguments, const weft_scene *scene,
                      const json_t *result) {
    weft_batch mapped = {0};
    weft_page_view views[] = {{"Load in the given order", &scene->batch},
                              {"Load in the new order", &mapped}};
    int failure = weft_batch_route(&mapped, scene->router, &scene->traffic, scene->hosts.items,
                                   scene->batch.latency);
    if (!failure)
        failure = weft_write_traffic_page(arguments, result, scene->fabric, views, 2);
    weft_batch_free(&mapped);
    return failure;
}

static int map(const weft_arguments *arguments, weft_scene *scene, json_t *result) {
    if (scene->traffic.by_host)
        return weft_fail(WEFT_ERR_INPUT, "%s names hosts, so it has no ranks to place",
                         arguments->operands[1]);
    weft_map_times times;
    WEFT_TRY(weft_map(scene->router, &scene->traffic, scene->batch.latency, scene->tolerance,
                      scene->hosts.items, &times));
    weft_put_real(result, "seconds", times.seconds);
    weft_put_real(result, "unmapped_seconds", times.unmapped_seconds);
    json_object_set_new(result, "scotch_seconds",
                        isinf(times.scotch_seconds) ? json_null()
                                                    : json_real(times.scotch_seconds));
    json_object_set_new(result, "hosts",
                        weft_host_names(scene->fabric, scene->hosts.items, scene->traffic.ranks));
    if (weft_option_given(arguments, "html"))
        WEFT_TRY(write_page(arguments, scene, result));
    return weft_option_write(arguments, "hostfile", write_host_file, scene);
}

static int run(const weft_arguments *arguments, json_t *result) {
    return weft_with_scene(arguments, result, map);
}

const weft_command weft_command_map = {
    .name = "map",
    .operands = "FABRIC TRAFFIC",
    .summary = "Order a job's ranks on its hosts so that its traffic ends sooner",
    .details = WEFT_FABRIC_HELP "\n\n" WEFT_TRAFFIC_HELP,
    .options =
        (const weft_option[]){
            WEFT_FABRIC_OPTIONS,
            WEFT_TRAFFIC_OPTIONS,
            {"hostfile", "FILE", "write each rank's host, for mpiexec or srun -m arbitrary"},
            WEFT_PAGE_OPTION,
            {0},
        },
    .run = run,
};
