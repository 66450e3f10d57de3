// Opening a network from any source, and looking things up in it.
#include "fabric/fabric.h"

#include "base/load.h"
#include "fabric/draft.h"

static bool has_any_line(const weft_text *text, const char *const *starts) {
    for (; *starts; starts++) {
        if (weft_text_has_line(text, *starts))
            return true;
    }
    return false;
}

#define HAS_LINE(text, ...) has_any_line(text, (const char *const[]){__VA_ARGS__, NULL})

static int read_yaml(weft_text *text, weft_draft *draft) {
    const void *reader;
    WEFT_TRY(weft_load("yaml", "weft_yaml_reader", &reader));
    return (*(weft_draft_reader *const *)reader)(text, draft);
}

static int read_by_content(weft_text *text, weft_draft *draft) {
    if (HAS_LINE(text, "SwitchName", "BlockName", "RingName"))
        return weft_read_slurm(text, draft);
    if (HAS_LINE(text, "- topology", "topology:", "---", "[{", "- {", "- \"topology",
                 "tree:", "block:", "ring:", "{\"topology\"", "\"topology\":"))
        return read_yaml(text, draft);
    if (HAS_LINE(text, "Unicast lids"))
        return weft_fail(WEFT_ERR_INPUT,
                         "%s holds forwarding tables; give it with --routes, beside the output of "
                         "ibnetdiscover",
                         text->name);
    if (strstr(text->rest, "\"S-") || strstr(text->rest, "\"H-") || strstr(text->rest, " - SW ") ||
        HAS_LINE(text, "DR path"))
        return weft_read_infiniband(text, draft);
    return weft_read_edges(text, draft);
}

static int add_routes(weft_fabric *fabric, const char *path) {
    weft_text text;
    int failure = weft_text_open(&text, path);
    if (!failure)
        failure = weft_fabric_read_routes(fabric, &text);
    weft_text_free(&text);
    return failure;
}

// Turns the draft into a fabric unless making it has failed, and frees it either way.
static int conclude(int failure, weft_draft *draft, const char *source,
                    const weft_fabric_options *options, weft_fabric **fabric) {
    *fabric = NULL;
    if (!failure && weft_draft_finish(draft, options->bandwidth, fabric))
        failure = weft_fail(WEFT_ERR_INPUT, "%s: %s", source, weft_error_text());
    weft_draft_free(draft);
    if (!failure && options->routes && (failure = add_routes(*fabric, options->routes))) {
        weft_fabric_free(*fabric);
        *fabric = NULL;
    }
    return failure;
}

int weft_fabric_read(weft_text *text, const weft_fabric_options *options, weft_fabric **fabric) {
    weft_draft draft = {0};
    return conclude(read_by_content(text, &draft), &draft, text->name, options, fabric);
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

static int read_file(char *path, weft_draft *draft) {
    WEFT_TRY(cut_host_count(path, &draft->hosts_per_switch));
    weft_text text;
    int failure = weft_text_open(&text, path);
    if (failure && access(path, F_OK))
        weft_fail(failure,
                  "%s; nor is it a generator (fat-tree, torus, mesh, hypercube, dragonfly, random)",
                  weft_error_text());
    if (!failure)
        failure = read_by_content(&text, draft);
    if (!failure && draft->hosts_per_switch && strcmp(draft->format, "edges"))
        failure = weft_fail(WEFT_ERR_INPUT, "%s names its own hosts; leave out hosts=", path);
    weft_text_free(&text);
    return failure;
}

int weft_fabric_open(const char *source, const weft_fabric_options *options, weft_fabric **fabric) {
    weft_draft draft = {0};
    char *path = weft_copy_text(source);
    bool generated = weft_is_generator(source) && access(source, F_OK);
    int failure = generated ? weft_generate(source, &draft) : read_file(path, &draft);
    free(path);
    return conclude(failure, &draft, source, options, fabric);
}

void weft_fabric_free(weft_fabric *fabric) {
    if (!fabric)
        return;
    for (int node = 0; node < fabric->nodes; node++)
        free(fabric->names[node]);
    for (int i = 0; fabric->subnet.table && i < fabric->switches; i++)
        free(fabric->subnet.table[i].items);
    free(fabric->subnet.table);
    free(fabric->subnet.port);
    free(fabric->subnet.lid);
    weft_names_free(&fabric->subnet.guids);
    weft_names_free(&fabric->host_names);
    weft_names_free(&fabric->faults);
    weft_buckets_free(&fabric->rails);
    weft_buckets_free(&fabric->out);
    free(fabric->names);
    free(fabric->to);
    free(fabric->rate);
    free(fabric->level);
    free(fabric->component);
    free(fabric);
}

int weft_fabric_host(const weft_fabric *fabric, const char *name, int *host) {
    *host = weft_names_find(&fabric->host_names, name);
    if (*host < 0) {
        char bare[WEFT_MAX_NAME + 1];
        snprintf(bare, sizeof bare, "%.*s", (int)strcspn(name, "."), name);
        *host = weft_names_find(&fabric->host_names, bare);
    }
    if (*host < 0)
        return weft_fail(WEFT_ERR_INPUT, "unknown host '%.80s'; the network's are %s to %s", name,
                         fabric->host_names.items[0], fabric->host_names.items[fabric->hosts - 1]);
    return WEFT_OK;
}

typedef struct {
    const weft_fabric *fabric;
    weft_ints *hosts;
} host_search;

static int append_host(void *context, const char *name) {
    host_search *search = context;
    int host;
    WEFT_TRY(weft_fabric_host(search->fabric, name, &host));
    WEFT_PUSH(*search->hosts, host);
    return WEFT_OK;
}

int weft_fabric_hosts(const weft_fabric *fabric, const char *list, weft_ints *hosts) {
    return weft_hostlist_each(list, append_host, &(host_search){fabric, hosts});
}

int weft_fabric_link(const weft_fabric *fabric, int from, int to) {
    const int *links = fabric->out.items;
    int low = fabric->out.first[from], end = fabric->out.first[from + 1];
    for (int high = end; low < high;) {
        int middle = low + (high - low) / 2;
        if (fabric->to[links[middle]] < to)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end && fabric->to[links[low]] == to ? links[low] : -1;
}
