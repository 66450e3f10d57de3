#include "plan/classify.h"

#include <math.h>
#include <stdio.h>

#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "flow/traffic.h"
#include "plan/allocate.h"

static weft_scene scene;

static double slowdown(double share, double stretch) {
    return stretch > 1 ? 1 + share * (stretch - 1) : 1;
}

// Without a share, only traffic that is insensitive at every share has a class.
static const char *class_of(double share, double sensitive_from) {
    if (share > sensitive_from)
        return weft_job_classes[WEFT_SENSITIVE];
    bool depends = isnan(share) && sensitive_from < 1;
    return depends ? "unknown" : weft_job_classes[WEFT_INSENSITIVE];
}

static int run(const weft_arguments *arguments, json_t *result) {
    WEFT_TRY(weft_open_scene(arguments, &scene));
    const weft_traffic *traffic = &scene.traffic;
    double share = traffic->has_share ? traffic->share : NAN, threshold = 1.1;
    const char *source = traffic->has_share ? "recorded" : "unknown";
    WEFT_TRY(weft_option_number(arguments, "share", 0, 1, &share));
    WEFT_TRY(weft_option_number(arguments, "threshold", 1, 1000, &threshold));
    weft_sensitivity found;
    WEFT_TRY(weft_classify(scene.router, traffic, scene.hosts.items, &scene.batch, scene.tolerance,
                           &found));
    if (found.seconds == 0)
        fputs("weft: none of this traffic passes between hosts\n", stderr);
    double worst = fmax(found.connectivity, fmax(found.fragmentation, found.neighbours));
    double sensitive_from = worst > threshold ? (threshold - 1) / (worst - 1) : INFINITY;
    weft_put_text(result, "class", class_of(share, sensitive_from));
    weft_put_real(result, "sensitive_from_share", sensitive_from);
    weft_put_real(result, "connectivity", slowdown(share, found.connectivity));
    weft_put_real(result, "fragmentation", slowdown(share, found.fragmentation));
    weft_put_real(result, "neighbours", slowdown(share, found.neighbours));
    weft_put_real(result, "threshold", threshold);
    weft_put_real(result, "seconds", found.seconds);
    weft_put_real(result, "share", share);
    weft_put_text(result, "share_source", weft_option_given(arguments, "share") ? "given" : source);
    json_object_set_new(result, "traffic_slowdown",
                        json_pack("{sf sf sf}", "connectivity", found.connectivity, "fragmentation",
                                  found.fragmentation, "neighbours", found.neighbours));
    weft_put_scene_assumptions(result, &scene);
    if (isnan(share) && sensitive_from < 1)
        fprintf(stderr,
                "weft: the program is sensitive if it communicates for over %.2g%% of its time; "
                "give --share, or traffic recorded with WEFT_TRAFFIC\n",
                100 * sensitive_from);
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
            {"share", "SHARE", "of the time spent communicating (as recorded)"},
            {"threshold", "SLOWDOWN", "above which a program is sensitive (1.1)"},
            {0},
        },
    .run = run,
};
