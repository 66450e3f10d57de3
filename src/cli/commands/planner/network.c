#include "cli/commands/planner/network.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "fabric/fabric.h"
#include "fabric/route.h"
#include "fabric/text.h"
#include "flow/traffic.h"

enum { MANY_FLOWS = 200000 };

static int blame_option(const char *name) {
    return weft_fail(WEFT_ERR_INPUT, "--%s: %s", name, weft_error_text());
}

int weft_option_duration(const weft_arguments *arguments, const char *name, double *seconds) {
    const char *text = weft_option_text(arguments, name, NULL);
    return text && weft_parse_duration(text, seconds) ? blame_option(name) : WEFT_OK;
}

int weft_open_any_fabric(const weft_arguments *arguments, const char *source,
                         weft_fabric **fabric) {
    weft_fabric_options options = {
        .routes = weft_option_text(arguments, "routes", NULL),
        .routing = weft_option_text(arguments, "routing", NULL),
        .rails = weft_option_text(arguments, "rails", NULL),
        .trunks = weft_option_text(arguments, "trunks", NULL),
        .oversubscription = weft_option_text(arguments, "oversubscription", NULL),
    };
    const char *speed = weft_option_text(arguments, "bandwidth", NULL);
    if (speed && weft_parse_bandwidth(speed, &options.bandwidth))
        return blame_option("bandwidth");
    WEFT_TRY(weft_option_duration(arguments, "latency", &(double){0}));
    if (source)
        return weft_fabric_open(source, &options, fabric);
    weft_text shown;
    WEFT_TRY(weft_capture((const char *[]){"scontrol", "show", "topology", NULL}, environ, &shown));
    if (!strchr(shown.data, '='))
        return weft_fail(WEFT_ERR_INPUT, "Slurm knows no topology; give a FABRIC as well");
    options.text = &shown;
    return weft_fabric_open(shown.name, &options, fabric);
}

int weft_need_host_names(const weft_fabric *fabric) {
    if (!fabric->nameless)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_INPUT, "no adapter of the network names its host; set their node "
                                     "descriptions, or run ibnetdiscover with --node-name-map");
}

int weft_open_fabric(const weft_arguments *arguments, const char *source, weft_fabric **fabric) {
    WEFT_TRY(weft_open_any_fabric(arguments, source, fabric));
    return weft_need_host_names(*fabric);
}

void weft_put_assumption(json_t *result, const char *sentence) {
    if (!json_object_get(result, "assumed"))
        json_object_set_new(result, "assumed", json_array());
    json_t *assumed = json_object_get(result, "assumed"), *earlier;
    size_t index;
    json_array_foreach (assumed, index, earlier) {
        if (!strcmp(json_string_value(earlier), sentence))
            return;
    }
    json_array_append_new(assumed, json_string(sentence));
}

void weft_put_assumptions(json_t *result, const weft_fabric *fabric) {
    for (int i = 0; i < fabric->assumptions.count; i++)
        weft_put_assumption(result, fabric->assumptions.items[i]);
}

void weft_put_scene_assumptions(json_t *result, const weft_scene *scene) {
    weft_put_assumptions(result, scene->fabric);
    for (int i = 0; i < scene->traffic.assumptions.count; i++)
        weft_put_assumption(result, scene->traffic.assumptions.items[i]);
    if (scene->traffic.partial)
        json_object_set_new(result, "partial", json_true());
}

int weft_open_traffic(const char *path, const weft_fabric *fabric, weft_traffic *traffic) {
    WEFT_TRY(weft_traffic_open(path, fabric, traffic));
    if (traffic->partial)
        fprintf(stderr, "weft: %s is partial%s: its job had not reached its end\n", path,
                traffic->messages.count ? "" : ", and has no messages");
    return WEFT_OK;
}

static int place_ranks(const weft_arguments *arguments, weft_scene *scene) {
    long each = 1;
    WEFT_TRY(weft_option_integer(arguments, "ranks-per-host", 1, WEFT_MAX_RANKS, &each));
    WEFT_SCOPED weft_ints listed = {0};
    WEFT_TRY(weft_option_hosts(arguments, "hosts", scene->fabric, true, &listed));
    if (!listed.count || listed.count * each > WEFT_MAX_RANKS)
        return weft_fail(WEFT_ERR_INPUT, "the hosts must hold from 1 to %d ranks", WEFT_MAX_RANKS);
    for (size_t rank = 0; rank < listed.count * each; rank++)
        WEFT_PUSH(scene->hosts, listed.items[rank / each]);
    return WEFT_OK;
}

static int check_room(const weft_scene *scene, const char *source, long ranks) {
    if ((size_t)ranks <= scene->hosts.count)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_INPUT,
                     "%s: rank %ld has no host, as there is room for only %zu ranks; see "
                     "--hosts and --ranks-per-host",
                     source, ranks - 1, scene->hosts.count);
}

static int read_traffic(const weft_arguments *arguments, weft_scene *scene) {
    const char *source = arguments->operands[1];
    long ranks = (long)scene->hosts.count;
    WEFT_TRY(weft_option_integer(arguments, "ranks", 1, WEFT_MAX_RANKS, &ranks));
    if (weft_is_pattern(source) && access(source, F_OK)) {
        WEFT_TRY(check_room(scene, source, ranks));
        return weft_traffic_generate(source, (int)ranks, &scene->traffic);
    }
    if (weft_open_traffic(source, scene->fabric, &scene->traffic)) {
        bool missing = weft_begins_with(weft_error_text(), "cannot open") && access(source, F_OK);
        return weft_fail(WEFT_ERR_INPUT, "%s%s", weft_error_text(),
                         missing ? "; nor is it a pattern (see --help)" : "");
    }
    if (scene->traffic.ranks > ranks && weft_option_given(arguments, "ranks"))
        return weft_fail(WEFT_ERR_INPUT, "%s has %d ranks, more than --ranks", source,
                         scene->traffic.ranks);
    if (scene->traffic.by_host &&
        (weft_option_given(arguments, "hosts") || weft_option_given(arguments, "ranks-per-host")))
        return weft_fail(WEFT_ERR_INPUT, "%s names hosts, so it has no ranks to place", source);
    return check_room(scene, source, scene->traffic.ranks);
}

static void warn_if_slow(const weft_scene *scene) {
    const weft_batch *batch = &scene->batch;
    int changes = 0;
    for (int i = 1; i < batch->count; i++)
        changes += batch->flows[i].bytes != batch->flows[i - 1].bytes;
    if (changes > MANY_FLOWS && scene->tolerance == 0)
        fprintf(stderr,
                "weft: %d flows of unequal sizes can take very long to step through; "
                "--tolerance 0.01 is quick\n",
                batch->count);
}

int weft_open_scene(const weft_arguments *arguments, weft_scene *scene) {
    double latency = 0;
    WEFT_TRY(weft_option_duration(arguments, "latency", &latency));
    WEFT_TRY(weft_option_number(arguments, "tolerance", 0, 0.5, &scene->tolerance));
    if (scene->tolerance < 1e-5) // the steps would outnumber the events
        scene->tolerance = 0;
    WEFT_TRY(weft_open_any_fabric(arguments, arguments->operands[0], &scene->fabric));
    WEFT_TRY(place_ranks(arguments, scene));
    WEFT_TRY(read_traffic(arguments, scene));
    scene->router = weft_router_make(scene->fabric);
    const int *hosts = scene->hosts.items;
    if (scene->whole_messages)
        WEFT_TRY(weft_batch_route(&scene->batch, scene->router, &scene->traffic, hosts, latency));
    else
        WEFT_TRY(weft_batch_spread(&scene->batch, scene->router, &scene->traffic, hosts, latency));
    warn_if_slow(scene);
    return WEFT_OK;
}

json_t *weft_host_names(const weft_fabric *fabric, const int *hosts, int count) {
    json_t *names = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(names, json_string(fabric->host_names.items[hosts[i]]));
    return names;
}
