// Opening a network from any source, and looking things up in it.
#include "fabric/fabric.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/load.h"
#include "fabric/draft.h"
#include "fabric/spec.h"

static bool is_yaml(const weft_text *text) {
    return weft_text_has_line(text,
                              "- topology|topology:|---|[{|- {|- \"topology|tree:|block:|ring:|"
                              "torus3d:|{\"topology\"|{\"meta\"|\"topology\"");
}

static bool is_slurm_conf(const weft_text *text) {
    if (weft_text_has_line(text, "SwitchName|BlockName|RingName|TorusName"))
        return true;
    bool in_cells = strcasestr(text->rest, "SwitchName") || strcasestr(text->rest, "BlockName");
    return in_cells && !is_yaml(text);
}

static int choose_reader(const weft_text *text, weft_draft_reader **reader) {
    if (weft_is_dot(text)) {
        *reader = weft_read_dot;
    } else if (strstr(text->rest, ")==>")) {
        *reader = weft_read_iblinkinfo;
    } else if (is_slurm_conf(text)) {
        *reader = weft_read_slurm;
    } else if (is_yaml(text)) {
        const void *loaded;
        WEFT_TRY(weft_load("yaml", "weft_yaml_reader", &loaded));
        *reader = *(weft_draft_reader *const *)loaded;
    } else if (weft_text_has_line(text, "Unicast lids")) {
        return weft_fail(WEFT_ERR_INPUT,
                         "%s holds forwarding tables; give it with --routes, beside the output of "
                         "ibnetdiscover",
                         text->name);
    } else if (strstr(text->rest, "\"S-") || strstr(text->rest, "\"H-") ||
               strstr(text->rest, " - SW ") || weft_text_has_line(text, "DR path")) {
        *reader = weft_read_ibnetdiscover;
    } else {
        *reader = weft_read_edges;
    }
    return WEFT_OK;
}

static int read_by_content(weft_text *text, const weft_fabric_options *options,
                           weft_fabric *draft) {
    weft_draft_reader *reader = NULL;
    WEFT_TRY(choose_reader(text, &reader));
    bool is_graph = reader == weft_read_edges || reader == weft_read_dot;
    if ((options->hosts || options->leaves) && !is_graph)
        return weft_fail(WEFT_ERR_INPUT,
                         "%s names its own hosts; leave out hosts= and leaves=", text->name);
    WEFT_TRY(reader(text, options, draft));
    if (options->topology && strcmp(draft->format, "topology.yaml"))
        return weft_fail(WEFT_ERR_INPUT, "%s has one topology; leave out topology=", text->name);
    return WEFT_OK;
}

// Cuts the settings, such as `,rails=2`, from a source, and puts them among the options. What a
// generator's recipe has besides stays in it.
static void cut_settings(char *source, bool is_recipe, weft_fabric_options *options) {
    const char *keys = is_recipe ? "routing|rails|trunks|oversubscription"
                                 : "routing|rails|trunks|oversubscription|hosts|leaves|topology";
    const char **values[] = {&options->routing,          &options->rails, &options->trunks,
                             &options->oversubscription, &options->hosts, &options->leaves,
                             &options->topology};
    for (char *mark = source + strlen(source); mark-- > source;) {
        int key = strchr(",:", *mark) ? weft_find_choice(mark + 1, keys, "=") : -1;
        char *value = key < 0 ? NULL : strchr(mark, '=');
        if (!value)
            continue;
        // A recipe's own values may follow, so the setting is moved behind them.
        size_t length = is_recipe ? 1 + strcspn(mark + 1, ",") : strlen(mark);
        WEFT_SCOPED char *setting = weft_format("%.*s", (int)length, mark);
        size_t following = strlen(mark + length);
        memmove(mark + 1, mark + length + 1, following ? following - 1 : 0);
        memcpy(mark + following, setting, length);
        mark[following] = 0;
        *values[key] = value + following + 1;
    }
}

static int read_file(const char *path, const weft_fabric_options *options, weft_fabric *draft) {
    WEFT_FREED_BY(weft_text_free) weft_text text = {0};
    if (weft_text_open(&text, path))
        return weft_fail(WEFT_ERR_INPUT, "%s%s", weft_error_text(),
                         access(path, F_OK) ? "; nor is it a generator (fat-tree, torus, mesh, "
                                              "hypercube, hyperx, dragonfly, slimfly, random)"
                                            : "");
    return read_by_content(&text, options, draft);
}

// The options come to point into `source`.
static int read_source(char *source, weft_fabric_options *options, weft_fabric *draft) {
    if (!access(source, F_OK))
        return read_file(source, options, draft);
    const weft_generator *generator = weft_find_generator(source);
    cut_settings(source, generator, options);
    if (!generator || !access(source, F_OK))
        return read_file(source, options, draft);
    weft_spec spec;
    WEFT_TRY(weft_spec_read(&spec, source));
    draft->format = generator->name;
    return generator->make(&spec, draft);
}

static int choose_routing(const weft_fabric_options *options, weft_fabric *fabric) {
    int routing = weft_find_choice(options->routing ?: "static", "static|hashed|adaptive", "");
    if (routing < 0)
        return weft_fail(WEFT_ERR_INPUT, "routing must be static, hashed or adaptive, not '%.40s'",
                         options->routing);
    fabric->routing = routing;
    if (!options->routes)
        return WEFT_OK;
    if (routing != WEFT_ROUTING_STATIC)
        return weft_fail(WEFT_ERR_INPUT, "forwarding tables are static routes; give either them "
                                         "or another routing");
    WEFT_FREED_BY(weft_text_free) weft_text routes = {0};
    WEFT_TRY(weft_text_open(&routes, options->routes));
    return weft_fabric_read_routes(fabric, &routes);
}

static int build(const char *source, weft_fabric_options options, weft_fabric *fabric) {
    WEFT_SCOPED char *copy = weft_copy_text(source);
    WEFT_TRY(options.text ? read_by_content(options.text, &options, fabric)
                          : read_source(copy, &options, fabric));
    if (weft_draft_equip(fabric, &options) || weft_draft_finish(fabric))
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", source, weft_error_text());
    return choose_routing(&options, fabric);
}

int weft_fabric_open(const char *source, const weft_fabric_options *options, weft_fabric **fabric) {
    *fabric = WEFT_NEW(weft_fabric, 1);
    int failure = build(source, *options, *fabric);
    if (failure) {
        weft_fabric_free(*fabric);
        *fabric = NULL;
    }
    return failure;
}

void weft_fabric_free(weft_fabric *fabric) {
    if (!fabric)
        return;
    for (int node = 0; node < fabric->nodes; node++)
        free(fabric->names[node]);
    for (int i = 0; fabric->subnet.table && i < fabric->switches; i++)
        free(fabric->subnet.table[i].items);
    free(fabric->subnet.table);
    free(fabric->subnet.ports.items);
    weft_names_free(&fabric->subnet.guids);
    weft_names_free(&fabric->host_names);
    weft_names_free(&fabric->faults);
    weft_buckets_free(&fabric->rails);
    weft_buckets_free(&fabric->out);
    free(fabric->names);
    free(fabric->owner);
    free(fabric->to);
    free(fabric->rate);
    free(fabric->width);
    free(fabric->trunks.items);
    weft_names_free(&fabric->assumptions);
    free(fabric->level);
    free(fabric->component);
    free(fabric);
}

int weft_fabric_host(const weft_fabric *fabric, const char *name, int *host) {
    *host = weft_names_find(&fabric->host_names, name);
    if (*host < 0) {
        WEFT_SCOPED char *bare = weft_format("%.*s", (int)strcspn(name, "."), name);
        *host = weft_names_find(&fabric->host_names, bare);
    }
    if (*host < 0)
        return weft_fail(WEFT_ERR_INPUT, "unknown host '%.80s'; the network's are %s to %s", name,
                         fabric->host_names.items[0], fabric->host_names.items[fabric->hosts - 1]);
    return WEFT_OK;
}

int weft_fabric_hosts(const weft_fabric *fabric, const char *list, weft_ints *hosts) {
    WEFT_SCOPED weft_chars names = {0};
    WEFT_TRY(weft_hostlist_read(list, &names));
    weft_each_name (name, names) {
        int host;
        WEFT_TRY(weft_fabric_host(fabric, name, &host));
        WEFT_PUSH(*hosts, host);
    }
    return WEFT_OK;
}
