#include "plan/classify.h"

#include "cli/commands/planner/network.h"

static const double assumed_share = 0.3;
static weft_scene scene;

static int run(const weft_arguments *arguments, json_t *result) {
    WEFT_TRY(weft_open_scene(arguments, &scene));
    const weft_traffic *traffic = &scene.traffic;
    double share = traffic->has_share ? traffic->share : assumed_share, threshold = 1.1;
    WEFT_TRY(weft_option_number(arguments, "share", 0, 1, &share));
    WEFT_TRY(weft_option_number(arguments, "threshold", 1, 1000, &threshold));
    weft_sensitivity found;
    WEFT_TRY(weft_classify(scene.router, traffic, scene.hosts.items, &scene.batch, share,
                           scene.tolerance, &found));
    if (found.seconds == 0)
        fputs("weft: none of this traffic passes between hosts\n", stderr);
    double worst = fmax(found.connectivity, fmax(found.fragmentation, found.neighbours));
    weft_put_text(result, "class",
                  weft_job_classes[worst > threshold ? WEFT_SENSITIVE : WEFT_INSENSITIVE]);
    weft_put_real(result, "connectivity", found.connectivity);
    weft_put_real(result, "fragmentation", found.fragmentation);
    weft_put_real(result, "neighbours", found.neighbours);
    weft_put_real(result, "threshold", threshold);
    weft_put_real(result, "seconds", found.seconds);
    weft_put_real(result, "share", share);
    weft_put_text(result, "share_source",
                  weft_option_given(arguments, "share") ? "given"
                  : traffic->has_share                  ? "recorded"
                                                        : "assumed");
    return WEFT_OK;
}

const weft_command weft_command_classify = {
    .name = "classify",
    .operands = "FABRIC TRAFFIC",
    .summary = "Predict how much a program slows on a thinner, scattered or shared network",
    .details = WEFT_FABRIC_HELP "\n\n" WEFT_TRAFFIC_HELP,
    .options =
        (const weft_option[]){
            WEFT_SCENE_OPTIONS,
            {"share", "SHARE", "of the time spent communicating (as recorded, or else 0.3)"},
            {"threshold", "SLOWDOWN", "above which a program is sensitive (1.1)"},
            {0},
        },
    .run = run,
};
