#include "plan/outage.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "cli/commands/planner/page.h"
#include "cli/commands/slurm/listing.h"
#include "fabric/fabric.h"
#include "fabric/route.h"
#include "fabric/text.h"
#include "flow/batch.h"

static const char *const kind_keys[] = {"cables", "switches", "leaves"};
static const char *const kind_titles[] = {"Cables between switches", "Switches without hosts",
                                          "Switches with hosts"};

static weft_scene scene;
static weft_outage_study *study;

static int open_uniform_scene(const weft_arguments *arguments, json_t *result) {
    if (weft_option_given(arguments, "ranks") || weft_option_given(arguments, "ranks-per-host"))
        return weft_fail(WEFT_ERR_INPUT, "--ranks and --ranks-per-host need a TRAFFIC");
    WEFT_TRY(weft_open_any_fabric(arguments, arguments->operands[0], &scene.fabric));
    WEFT_TRY(weft_option_hosts(arguments, "hosts", scene.fabric, false, &scene.hosts));
    if (!scene.hosts.count)
        return weft_fail(WEFT_ERR_INPUT, "--hosts names none");
    int sample = weft_uniform_traffic(scene.fabric, &scene.hosts, &scene.traffic);
    scene.router = weft_router_make(scene.fabric);
    WEFT_TRY(weft_batch_spread(&scene.batch, scene.router, &scene.traffic, scene.hosts.items, 0));
    json_object_set_new(result, "traffic",
                        sample ? json_sprintf("1 MiB from each host to %d others", sample)
                               : json_string("1 MiB from each host to every other"));
    return WEFT_OK;
}

static bool has_name(const weft_fabric *fabric, int node, const char *name) {
    int host = fabric->owner[node];
    return !strcmp(fabric->names[node], name) ||
           (host >= 0 && !strcmp(fabric->host_names.items[host], name));
}

static int find_switch(const weft_fabric *fabric, const char *name, weft_loss *loss) {
    for (int node = fabric->adapters; node < fabric->nodes; node++) {
        if (has_name(fabric, node, name)) {
            *loss = (weft_loss){.link = -1, .node = node};
            return WEFT_OK;
        }
    }
    return weft_fail(WEFT_ERR_INPUT, "--switch: there is no switch '%.100s'; the first is %s", name,
                     fabric->names[fabric->adapters]);
}

// Of parallel cables, the busiest.
static int find_cable(const weft_fabric *fabric, const char *text, weft_loss *loss) {
    WEFT_SCOPED char *copy = weft_copy_text(text);
    char *other = copy, *one = weft_trim(strsep(&other, ","));
    if (!other)
        return weft_fail(WEFT_ERR_INPUT, "--cable: name its two ends, as in leaf0,spine1");
    other = weft_trim(other);
    const double *busy = weft_outage_usual_busy(study);
    double most = -1;
    for (int link = 0; link < fabric->links; link++) {
        double load = fmax(busy[link], busy[link ^ 1]);
        if (load > most && has_name(fabric, weft_link_from(fabric, link), one) &&
            has_name(fabric, fabric->to[link], other)) {
            most = load;
            *loss = (weft_loss){.link = link, .node = -1};
        }
    }
    if (most < 0)
        return weft_fail(WEFT_ERR_INPUT, "--cable: no cable joins '%.100s' and '%.100s'", one,
                         other);
    return WEFT_OK;
}

static json_t *describe(const weft_outage *outage) {
    weft_loss loss = outage->loss;
    double usual = weft_outage_usual_seconds(study);
    json_t *row = json_pack("{so}", "lost",
                            loss.node >= 0 ? json_string(scene.fabric->names[loss.node])
                                           : weft_link_ends(scene.fabric, loss.link));
    weft_put_whole(row, "hosts_cut_off", outage->cut_off);
    weft_put_real(row, "slowdown", usual > 0 ? fmax(outage->seconds / usual, 1) : 1);
    weft_put_real(row, "seconds", outage->seconds);
    weft_put_real(row, "rerouted_share", outage->rerouted);
    weft_put_real(row, "dropped_share", outage->dropped);
    json_object_set_new(row, "bottleneck", weft_link_ends(scene.fabric, outage->bottleneck));
    return row;
}

static int examine_one(const weft_arguments *arguments, json_t *result) {
    const weft_fabric *fabric = scene.fabric;
    const char *cable = weft_option_text(arguments, "cable", NULL);
    weft_loss loss = {-1, -1};
    WEFT_TRY(cable ? find_cable(fabric, cable, &loss)
                   : find_switch(fabric, weft_option_text(arguments, "switch", ""), &loss));
    WEFT_SCOPED double *busy = WEFT_NEW(double, fabric->links);
    WEFT_SCOPED weft_ints cut_off = {0};
    weft_outage outage = weft_outage_of(study, loss, busy, &cut_off);
    json_object_update_new(result, describe(&outage));
    WEFT_SCOPED char *list = weft_hostlist_text(fabric->host_names.items, &cut_off);
    json_object_set_new(result, "cut_off", cut_off.count ? json_string(list) : json_null());
    FILE *page = weft_page_begin(arguments, result);
    if (!page)
        return WEFT_OK;
    double usual = weft_outage_usual_seconds(study), longest = fmax(usual, outage.seconds);
    json_auto_t *times = json_pack("[{ss sf} {ss sf}]", "when", "With every part", "seconds", usual,
                                   "when", "After the loss", "seconds", outage.seconds);
    weft_page_bars(page, "The traffic's time", times, "when", "seconds");
    fputs("<h2>Load after the loss</h2>", page);
    weft_page_fabric(page, fabric, busy, longest, 1, true);
    fputs("<h2>Load with every part, on the same scale</h2>", page);
    weft_page_fabric(page, fabric, weft_outage_usual_busy(study), longest, 1, true);
    fputs(WEFT_PAGE_END, page);
    return WEFT_OK;
}

// Parallel cables have one name, so only the costliest of them gets a row.
static json_t *describe_costliest(const weft_outage_ranking *ranking, int top) {
    json_t *rows = json_array();
    json_auto_t *named = json_object();
    for (size_t i = 0; i < ranking->outages.count && json_array_size(rows) < (size_t)top; i++) {
        const weft_outage *outage = &ranking->outages.items[i];
        if (outage->loss.node < 0) {
            int one = scene.fabric->to[outage->loss.link];
            int other = weft_link_from(scene.fabric, outage->loss.link);
            int lower = WEFT_MIN(one, other), higher = WEFT_MAX(one, other);
            WEFT_SCOPED char *ends = weft_format("%d %d", lower, higher);
            if (json_object_get(named, ends))
                continue;
            json_object_set_new(named, ends, json_true());
        }
        json_array_append_new(rows, describe(outage));
    }
    return rows;
}

static void rank_all(const weft_arguments *arguments, int top, json_t *result) {
    json_t *examined = json_object(), *parts = json_object();
    json_object_set_new(result, "complete", json_true());
    json_object_set_new(result, "parts", parts);
    json_object_set_new(result, "examined", examined);
    for (int kind = 0; kind < WEFT_PART_KINDS; kind++) {
        weft_outage_ranking ranking = weft_outage_rank(study, (weft_part_kind)kind, top);
        json_object_set_new(result, kind_keys[kind], describe_costliest(&ranking, top));
        weft_put_whole(parts, kind_keys[kind], ranking.parts);
        weft_put_whole(examined, kind_keys[kind], (long)ranking.outages.count);
        if (ranking.outages.count < (size_t)ranking.parts)
            json_object_set_new(result, "complete", json_false());
        free(ranking.outages.items);
    }
    FILE *page = weft_page_begin(arguments, result);
    if (!page)
        return;
    for (int kind = 0; kind < WEFT_PART_KINDS; kind++)
        weft_page_table(page, "h2", kind_titles[kind], json_object_get(result, kind_keys[kind]));
    fputs("<h2>Load with every part</h2>", page);
    weft_page_fabric(page, scene.fabric, weft_outage_usual_busy(study),
                     weft_outage_usual_seconds(study), 1, true);
    fputs(WEFT_PAGE_END, page);
}

static int run(const weft_arguments *arguments, json_t *result) {
    long top = 5;
    WEFT_TRY(weft_option_integer(arguments, "top", 1, WEFT_MAX_CABLES, &top));
    int named = weft_option_given(arguments, "cable") + weft_option_given(arguments, "switch");
    if (named > 1)
        return weft_fail(WEFT_ERR_INPUT, "give --cable or --switch, not both");
    WEFT_TRY(arguments->count > 1 ? weft_open_scene(arguments, &scene)
                                  : open_uniform_scene(arguments, result));
    study = weft_outage_study_make(scene.fabric, &scene.traffic, scene.hosts.items, &scene.batch);
    weft_put_real(result, "usual_seconds", weft_outage_usual_seconds(study));
    weft_put_scene_assumptions(result, &scene);
    if (!named) {
        rank_all(arguments, (int)top, result);
        return WEFT_OK;
    }
    int failure = examine_one(arguments, result);
    if (failure)
        json_object_clear(result);
    return failure;
}

static void show_rankings(const json_t *result) {
    for (int kind = 0; kind < WEFT_PART_KINDS; kind++)
        weft_show_titled(kind_titles[kind], json_object_get(result, kind_keys[kind]));
}

const weft_command weft_command_outage = {
    .name = "outage",
    .operands = "FABRIC [TRAFFIC]",
    .summary = "Say what losing a cable or switch costs, and which would cost most",
    .details =
        "The cost is the hosts that are cut off, and the slowdown of the traffic that is left.\n"
        "Without TRAFFIC, every host sends to every other.\n\n" WEFT_FABRIC_HELP
        "\n\n" WEFT_TRAFFIC_HELP,
    .options =
        (const weft_option[]){
            {"cable", "A,B", "lose the cable between these switches, or a host and a switch"},
            {"switch", "NAME", "lose this switch"},
            {"top", "N", "without those, list the costliest N of each kind of part (5)"},
            {"ranks", "N", "the ranks that a pattern covers (all that fit)"},
            {"hosts", "HOSTLIST", "the hosts, in rank order, or a file of them (all)"},
            {"ranks-per-host", "N", "consecutive ranks on each host (1)"},
            WEFT_FABRIC_OPTIONS,
            WEFT_PAGE_OPTION,
            {0},
        },
    .run = run,
    .withheld = "cables|switches|leaves",
    .show = show_rankings,
};
