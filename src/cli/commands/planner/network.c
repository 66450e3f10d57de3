#include "cli/commands/planner/network.h"

enum { MANY_FLOWS = 200000 };

static int blame_option(const char *name) {
    return weft_fail(WEFT_ERR_INPUT, "--%s: %s", name, weft_error_text());
}

int weft_option_duration(const weft_arguments *arguments, const char *name, double *seconds) {
    const char *text = weft_option_text(arguments, name, NULL);
    return text && weft_parse_duration(text, seconds) ? blame_option(name) : WEFT_OK;
}

char *weft_plain_row(char *line) {
    int depth = 0;
    line[strcspn(line, "#")] = 0;
    for (char *at = line; *at; at++) {
        depth += (*at == '[') - (*at == ']');
        if (!depth && strchr("\",;|\t`", *at))
            *at = ' ';
    }
    return weft_trim(line);
}

// sinfo and spreadsheets put a heading above the hosts, and what is above that is a title.
static int read_host_file(weft_text *text, const weft_fabric *fabric, weft_ints *hosts) {
    static const char headings[] = "host|hosts|hostname|hostnames|hostlist|node|nodes|nodelist";
    int failure = WEFT_OK;
    for (char *line; (line = weft_text_line(text));) {
        line = weft_plain_row(line);
        if (weft_word_among(line, headings) && weft_names_find(&fabric->host_names, line) < 0)
            failure = hosts->count ? failure : WEFT_OK;
        else if (!failure && weft_fabric_hosts(fabric, line, hosts))
            failure = weft_text_fail(text, "%s", weft_error_text());
        if (hosts->count > WEFT_MAX_RANKS)
            return weft_text_fail(text, "this is over the limit of %d names", WEFT_MAX_RANKS);
    }
    return failure;
}

int weft_option_hosts(const weft_arguments *arguments, const char *name, const weft_fabric *fabric,
                      weft_ints *hosts) {
    const char *list = weft_option_text(arguments, name, NULL);
    if (!list) {
        for (int host = 0; host < fabric->hosts; host++)
            WEFT_PUSH(*hosts, host);
        return WEFT_OK;
    }
    if (weft_names_find(&fabric->host_names, list) >= 0 || access(list, F_OK))
        return weft_fabric_hosts(fabric, list, hosts) ? blame_option(name) : WEFT_OK;
    weft_text text;
    int failure = weft_text_open(&text, list);
    if (!failure)
        failure = read_host_file(&text, fabric, hosts);
    weft_text_free(&text);
    return failure;
}

int weft_option_fabric(const weft_arguments *arguments, weft_fabric_options *options) {
    *options = (weft_fabric_options){.routes = weft_option_text(arguments, "routes", NULL)};
    const char *speed = weft_option_text(arguments, "bandwidth", NULL);
    if (speed && weft_parse_bandwidth(speed, &options->bandwidth))
        return blame_option("bandwidth");
    return weft_option_duration(arguments, "latency", &(double){0});
}

int weft_open_fabric(const weft_arguments *arguments, const char *source, weft_fabric **fabric) {
    weft_fabric_options options;
    WEFT_TRY(weft_option_fabric(arguments, &options));
    return weft_fabric_open(source, &options, fabric);
}

static int place_ranks(const weft_arguments *arguments, weft_scene *scene) {
    long each = 1;
    WEFT_TRY(weft_option_integer(arguments, "ranks-per-host", 1, WEFT_MAX_RANKS, &each));
    weft_ints listed = {0};
    int failure = weft_option_hosts(arguments, "hosts", scene->fabric, &listed);
    if (!failure && (!listed.count || listed.count * each > WEFT_MAX_RANKS))
        failure =
            weft_fail(WEFT_ERR_INPUT, "the hosts must hold from 1 to %d ranks", WEFT_MAX_RANKS);
    for (size_t rank = 0; !failure && rank < listed.count * each; rank++)
        WEFT_PUSH(scene->hosts, listed.items[rank / each]);
    free(listed.items);
    return failure;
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
    weft_text text;
    int failure = weft_text_open(&text, source);
    if (failure && access(source, F_OK))
        weft_fail(failure, "%s; nor is it a pattern (see --help)", weft_error_text());
    if (!failure)
        failure = weft_traffic_read(&text, scene->fabric, &scene->traffic);
    weft_text_free(&text);
    WEFT_TRY(failure);
    if (scene->traffic.ranks > ranks && weft_option_given(arguments, "ranks"))
        return weft_fail(WEFT_ERR_INPUT, "%s has %d ranks, more than --ranks", source,
                         scene->traffic.ranks);
    if (scene->traffic.by_host &&
        (weft_option_given(arguments, "hosts") || weft_option_given(arguments, "ranks-per-host")))
        return weft_fail(WEFT_ERR_INPUT, "%s names hosts, so it has no ranks to place", source);
    return WEFT_OK;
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

static int open_scene(const weft_arguments *arguments, weft_scene *scene) {
    double latency = 0;
    WEFT_TRY(weft_option_duration(arguments, "latency", &latency));
    WEFT_TRY(weft_option_number(arguments, "tolerance", 0, 0.5, &scene->tolerance));
    if (scene->tolerance < 1e-5) // the steps would outnumber the events
        scene->tolerance = 0;
    WEFT_TRY(weft_open_fabric(arguments, arguments->operands[0], &scene->fabric));
    WEFT_TRY(place_ranks(arguments, scene));
    WEFT_TRY(read_traffic(arguments, scene));
    WEFT_TRY(check_room(scene, arguments->operands[1], scene->traffic.ranks));
    scene->router = weft_router_make(scene->fabric);
    WEFT_TRY(weft_batch_route(&scene->batch, scene->router, &scene->traffic, scene->hosts.items,
                              latency));
    warn_if_slow(scene);
    return WEFT_OK;
}

int weft_with_scene(const weft_arguments *arguments, json_t *result,
                    int (*use)(const weft_arguments *, weft_scene *, json_t *)) {
    weft_scene scene = {0};
    int failure = open_scene(arguments, &scene);
    if (!failure)
        failure = use(arguments, &scene, result);
    weft_batch_free(&scene.batch);
    weft_traffic_free(&scene.traffic);
    weft_router_free(scene.router);
    weft_fabric_free(scene.fabric);
    free(scene.hosts.items);
    return failure;
}

int weft_option_write(const weft_arguments *arguments, const char *name,
                      void (*write)(const void *subject, FILE *stream), const void *subject) {
    const char *path = weft_option_text(arguments, name, NULL);
    if (!path)
        return WEFT_OK;
    FILE *stream = fopen(path, "we");
    if (!stream)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot write %s: %m", path);
    write(subject, stream);
    bool broken = ferror(stream);
    if (fclose(stream) || broken)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot write %s: %m", path);
    return WEFT_OK;
}

json_t *weft_host_names(const weft_fabric *fabric, const int *hosts, int count) {
    json_t *names = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(names, json_string(fabric->host_names.items[hosts[i]]));
    return names;
}

void weft_show_without(const json_t *result, const char *key) {
    json_t *rest = json_copy((json_t *)result);
    json_object_del(rest, key);
    weft_show(rest);
    json_decref(rest);
}
