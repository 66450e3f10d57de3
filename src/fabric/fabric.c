// Opening a network from any source, and looking things up in it.
#include "fabric/fabric.h"

#include "base/load.h"
#include "fabric/draft.h"

// `hosts` is the number that were asked for on each switch of an edge list, or 0.
static int read_by_content(weft_text *text, long hosts, weft_fabric *draft) {
    if (weft_text_has_line(text, "SwitchName|BlockName|RingName"))
        return weft_read_slurm(text, draft);
    if (weft_text_has_line(text, "- topology|topology:|---|[{|- {|- \"topology|tree:|block:|ring:|"
                                 "{\"topology\"|\"topology\":")) {
        const void *reader;
        WEFT_TRY(weft_load("yaml", "weft_yaml_reader", &reader));
        return (*(weft_draft_reader *const *)reader)(text, draft);
    }
    if (weft_text_has_line(text, "Unicast lids"))
        return weft_fail(WEFT_ERR_INPUT,
                         "%s holds forwarding tables; give it with --routes, beside the output of "
                         "ibnetdiscover",
                         text->name);
    if (strstr(text->rest, "\"S-") || strstr(text->rest, "\"H-") || strstr(text->rest, " - SW ") ||
        weft_text_has_line(text, "DR path"))
        return weft_read_infiniband(text, draft);
    return weft_read_edges(text, WEFT_MAX(hosts, 1), draft);
}

// Cuts `,hosts=N` or `:hosts=N` from the name of a file.
static int cut_host_count(char *path, long *count) {
    char *suffix = strstr(path, "hosts=");
    if (!suffix || suffix == path || !strchr(",:", suffix[-1]) || !access(path, F_OK))
        return WEFT_OK;
    if (!weft_scan_whole(suffix + strlen("hosts="), count) || !*count)
        return weft_fail(WEFT_ERR_INPUT, "%s: hosts must be a whole number above 0", path);
    suffix[-1] = 0;
    return WEFT_OK;
}

static int read_source(const char *source, weft_fabric *draft) {
    const weft_generator *generator = weft_find_generator(source);
    if (generator && access(source, F_OK)) {
        weft_spec spec;
        WEFT_TRY(weft_spec_read(&spec, source));
        draft->format = generator->name;
        return generator->make(&spec, draft);
    }
    WEFT_SCOPED char *path = weft_copy_text(source);
    WEFT_FREED_BY(weft_text_free) weft_text text = {0};
    long hosts = 0;
    WEFT_TRY(cut_host_count(path, &hosts));
    if (weft_text_open(&text, path))
        return weft_fail(WEFT_ERR_INPUT, "%s%s", weft_error_text(),
                         access(path, F_OK) ? "; nor is it a generator (fat-tree, torus, mesh, "
                                              "hypercube, dragonfly, random)"
                                            : "");
    WEFT_TRY(read_by_content(&text, hosts, draft));
    if (hosts && strcmp(draft->format, "edges"))
        return weft_fail(WEFT_ERR_INPUT, "%s names its own hosts; leave out hosts=", path);
    return WEFT_OK;
}

static int build(const char *source, const weft_fabric_options *options, weft_fabric *fabric) {
    WEFT_TRY(options->text ? read_by_content(options->text, 0, fabric)
                           : read_source(source, fabric));
    if (weft_draft_finish(fabric, options->bandwidth))
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", source, weft_error_text());
    if (!options->routes)
        return WEFT_OK;
    WEFT_FREED_BY(weft_text_free) weft_text routes = {0};
    WEFT_TRY(weft_text_open(&routes, options->routes));
    return weft_fabric_read_routes(fabric, &routes);
}

int weft_fabric_open(const char *source, const weft_fabric_options *options, weft_fabric **fabric) {
    *fabric = WEFT_NEW(weft_fabric, 1);
    int failure = build(source, options, *fabric);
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
