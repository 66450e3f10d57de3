#include "cli/commands/planner/placing.h"

#include "cli/commands/planner/slurm.h"
#include "fabric/distance.h"

static int read_class(const char *name, weft_class *class) {
    *class = strcasecmp(name, weft_class_names[WEFT_SENSITIVE]) ? WEFT_INSENSITIVE : WEFT_SENSITIVE;
    if (strcasecmp(name, weft_class_names[*class]))
        return weft_fail(WEFT_ERR_INPUT, "'%.60s' is not a class: sensitive or insensitive", name);
    return WEFT_OK;
}

static int read_request(weft_placing *placing, const weft_arguments *arguments) {
    long count = 0, seed = 1;
    WEFT_TRY(weft_option_integer(arguments, "nodes", 1, WEFT_MAX_HOSTS, &count));
    WEFT_TRY(weft_option_integer(arguments, "seed", 0, INT64_MAX, &seed));
    if (!count)
        return weft_fail(WEFT_ERR_INPUT, "say how many hosts the job needs, with --nodes");
    placing->request = (weft_host_request){.count = (int)count, .seed = seed};
    WEFT_TRY(
        read_class(weft_option_text(arguments, "class", "insensitive"), &placing->request.class));
    return weft_allocation_policy_find(weft_option_text(arguments, "policy", "min-aspl"),
                                       &placing->policy);
}

// The class is the first or the last word. `*hosts` becomes NULL if the line is a header.
static int split_job(char *line, char **hosts, weft_class *class) {
    static const char classes[] = "sensitive|insensitive|class";
    char *last = strrchr(line, ' ');
    if (!last)
        return weft_fail(WEFT_ERR_INPUT, "expected hosts and a class, as in h[0-3] sensitive");
    const char *word = last + 1;
    *hosts = line;
    char *first = strndupa(line, WEFT_MIN(strcspn(line, " "), sizeof classes));
    if (weft_word_among(first, classes)) {
        word = first;
        *hosts += strlen(first);
    } else {
        *last = 0;
    }
    if (strcasestr(*hosts, " class") && strcasecmp(word, "class"))
        return weft_fail(WEFT_ERR_INPUT, "keep only the columns hosts and class");
    if (strcasecmp(word, "class"))
        return read_class(word, class);
    *hosts = NULL;
    return WEFT_OK;
}

// A title is a first line, above a header, that names no host and no class.
static bool is_title(const weft_fabric *fabric, const weft_text *text, const char *line) {
    char *word = strndupa(line, WEFT_MIN(strcspn(line, " "), WEFT_MAX_NAME));
    return text->line == 1 && !strchr(line, '[') && weft_fabric_host(fabric, word, &(int){0}) &&
           !strcasestr(line, "sensitive") && strcasestr(text->rest, "class");
}

static int read_jobs(weft_placing *placing, weft_text *text, weft_ints *hosts) {
    for (char *line, *list = NULL; (line = weft_text_line(text));) {
        weft_class class = WEFT_INSENSITIVE;
        if (!*(line = weft_plain_row(line)) || is_title(placing->fabric, text, line))
            continue;
        WEFT_TEXT_TRY(text, split_job(line, &list, &class));
        if (!list)
            continue;
        hosts->count = 0;
        WEFT_TEXT_TRY(text, weft_fabric_hosts(placing->fabric, list, hosts));
        weft_allocator_take(placing->allocator, hosts->items, (int)hosts->count, class);
    }
    return WEFT_OK;
}

static int add_listed_jobs(weft_placing *placing, const char *path) {
    weft_text text;
    weft_ints hosts = {0};
    int failure = weft_text_open(&text, path);
    if (!failure)
        failure = read_jobs(placing, &text, &hosts);
    weft_text_free(&text);
    free(hosts.items);
    return failure;
}

static void withhold_unless(weft_placing *placing, bool *usable) {
    for (int host = 0; host < placing->fabric->hosts; host++) {
        if (!usable[host])
            weft_allocator_withhold(placing->allocator, host);
    }
    free(usable);
}

static int keep_to_listed(weft_placing *placing, const weft_arguments *arguments) {
    weft_ints listed = {0};
    bool *usable = WEFT_NEW(bool, placing->fabric->hosts);
    int failure = weft_option_hosts(arguments, "free", placing->fabric, &listed);
    for (size_t i = 0; i < listed.count; i++)
        usable[listed.items[i]] = true;
    withhold_unless(placing, usable);
    free(listed.items);
    return failure;
}

static int ask_slurm(weft_placing *placing, const char *partition) {
    WEFT_TRY(weft_slurm_jobs(placing->fabric, placing->allocator));
    bool *idle = WEFT_NEW(bool, placing->fabric->hosts);
    int failure = weft_slurm_idle(placing->fabric, partition, idle);
    withhold_unless(placing, idle);
    return failure;
}

int weft_placing_open(weft_placing *placing, const weft_arguments *arguments, const char *source,
                      bool from_slurm) {
    *placing = (weft_placing){0};
    weft_fabric_options options;
    WEFT_TRY(read_request(placing, arguments));
    WEFT_TRY(weft_option_fabric(arguments, &options));
    WEFT_TRY(source ? weft_fabric_open(source, &options, &placing->fabric)
                    : weft_slurm_fabric(&options, &placing->fabric));
    placing->allocator = weft_allocator_make(placing->fabric);
    const char *jobs = weft_option_text(arguments, "jobs", NULL);
    if (jobs)
        WEFT_TRY(add_listed_jobs(placing, jobs));
    if (from_slurm)
        WEFT_TRY(ask_slurm(placing, weft_option_text(arguments, "partition", NULL)));
    return keep_to_listed(placing, arguments);
}

void weft_placing_free(weft_placing *placing) {
    weft_allocator_free(placing->allocator);
    weft_fabric_free(placing->fabric);
    free(placing->hosts);
    free(placing->list);
}

static char *host_list(const weft_fabric *fabric, const int *hosts, int count) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        weft_panic("out of memory");
    weft_hostlist_write(stream, fabric->host_names.items, hosts, count);
    fclose(stream);
    return text;
}

static int refuse(weft_placing *placing) {
    enum { SHOWN = 300 };
    const weft_fabric *fabric = placing->fabric;
    int count = 0, wanted = placing->request.count;
    for (int host = 0; host < fabric->hosts; host++) {
        if (weft_allocator_is_idle(placing->allocator, host))
            placing->hosts[count++] = host;
    }
    char *list = host_list(fabric, placing->hosts, count);
    if (count < wanted)
        weft_fail(WEFT_ERR_INPUT, "the job needs %d hosts", wanted);
    else
        weft_fail(WEFT_ERR_INPUT, "%s accepts no set of %d hosts%s", placing->policy->name, wanted,
                  fabric->components > 1 ? " in any one connected part of the network" : "");
    weft_fail(WEFT_ERR_INPUT, "%s; %d of %d are free%s%.*s%s", weft_error_text(), count,
              fabric->hosts, count ? ": " : "", SHOWN, list, strlen(list) > SHOWN ? "..." : "");
    free(list);
    return WEFT_ERR_INPUT;
}

int weft_placing_choose(weft_placing *placing, json_t *result) {
    const weft_fabric *fabric = placing->fabric;
    int count = placing->request.count, *hosts = placing->hosts = WEFT_NEW(int, fabric->hosts);
    if (!weft_allocate(placing->allocator, placing->policy, placing->request, hosts))
        return refuse(placing);
    placing->list = host_list(fabric, hosts, count);
    weft_distances distances = weft_adapter_distances(fabric, hosts, count);
    weft_put_text(result, "policy", placing->policy->name);
    weft_put_text(result, "hostlist", placing->list);
    weft_put_whole(result, "diameter", distances.diameter);
    weft_put_real(result, "aspl", distances.aspl);
    json_object_set_new(result, "hosts", weft_host_names(fabric, hosts, count));
    return WEFT_OK;
}

void weft_placing_show(const json_t *result) {
    weft_show_without(result, "hosts");
}
