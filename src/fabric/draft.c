#include "fabric/draft.h"

static int add_node(weft_draft *draft, const char *name, int host) {
    char *copy = weft_copy_text(name);
    for (char *letter = copy; *letter; letter++) {
        if (*letter < ' ' || *letter > '~')
            *letter = '?';
    }
    WEFT_PUSH(draft->nodes, (weft_draft_node){copy, host});
    return (int)draft->nodes.count - 1;
}

int weft_draft_switch(weft_draft *draft, const char *format, ...) {
    if (draft->switches == WEFT_MAX_SWITCHES) {
        draft->overflowed = true;
        return 0;
    }
    char name[WEFT_MAX_NAME + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    draft->switches++;
    return add_node(draft, name, WEFT_SWITCH);
}

int weft_draft_adapter(weft_draft *draft, const char *name, const char *host) {
    if (draft->nodes.count - draft->switches == WEFT_MAX_HOSTS) {
        draft->overflowed = true;
        return 0;
    }
    int number = host ? weft_names_add(&draft->hosts, host) : WEFT_NO_HOST;
    int node = add_node(draft, name, number);
    if (number == (int)draft->first_adapter.count)
        WEFT_PUSH(draft->first_adapter, node);
    return node;
}

int weft_draft_host(weft_draft *draft, const char *name) {
    int host = weft_names_find(&draft->hosts, name);
    return host < 0 ? weft_draft_adapter(draft, name, name) : draft->first_adapter.items[host];
}

void weft_draft_add_cable(weft_draft *draft, weft_draft_cable cable) {
    if (draft->cables.count == WEFT_MAX_CABLES)
        draft->overflowed = true;
    else
        WEFT_PUSH(draft->cables, cable);
}

void weft_draft_join(weft_draft *draft, int node, int other) {
    weft_draft_add_cable(draft, (weft_draft_cable){.ends = {node, other}});
}

void weft_draft_add_hosts(weft_draft *draft, int node, long count) {
    for (long i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "h%d", draft->hosts.count);
        weft_draft_join(draft, weft_draft_adapter(draft, name, name), node);
    }
}

int weft_check_size(double hosts, double switches, double cables) {
    if (hosts > WEFT_MAX_HOSTS || switches > WEFT_MAX_SWITCHES || cables > WEFT_MAX_CABLES)
        return weft_fail(WEFT_ERR_INPUT,
                         "the network is over the limit of %d hosts, %d switches or %d cables",
                         WEFT_MAX_HOSTS, WEFT_MAX_SWITCHES, WEFT_MAX_CABLES);
    return WEFT_OK;
}

int weft_draft_check(const weft_draft *draft) {
    return draft->overflowed ? weft_check_size(WEFT_MAX_HOSTS + 1, 0, 0) : WEFT_OK;
}

// Moves the nodes into the fabric, and returns each one's new number.
static int *number_nodes(weft_draft *draft, weft_fabric *fabric) {
    int *numbers = WEFT_NEW(int, fabric->nodes), *owners = WEFT_NEW(int, fabric->adapters);
    int next_adapter = fabric->hosts, next_switch = fabric->adapters;
    fabric->names = WEFT_NEW(char *, fabric->nodes);
    for (int node = 0; node < fabric->nodes; node++) {
        int host = draft->nodes.items[node].host;
        if (host == WEFT_SWITCH) {
            numbers[node] = next_switch++;
        } else {
            bool first = host >= 0 && draft->first_adapter.items[host] == node;
            numbers[node] = first ? host : next_adapter++;
            owners[numbers[node]] = host;
        }
        fabric->names[numbers[node]] = draft->nodes.items[node].name;
    }
    draft->nodes.count = 0;
    fabric->rails = weft_buckets_make(owners, fabric->adapters, fabric->hosts);
    free(owners);
    return numbers;
}

static void lay_links(const weft_draft *draft, const int *numbers, double bandwidth,
                      weft_fabric *fabric) {
    weft_subnet *subnet = &fabric->subnet;
    fabric->to = WEFT_NEW(int, fabric->links);
    fabric->rate = WEFT_NEW(double, fabric->links);
    if (subnet->guids.count) {
        subnet->port = WEFT_NEW(uint8_t, fabric->links);
        subnet->lid = WEFT_NEW(uint16_t, fabric->links);
    }
    for (int link = 0; link < fabric->links; link++) {
        const weft_draft_cable *cable = &draft->cables.items[link / 2];
        fabric->to[link] = numbers[cable->ends[!(link % 2)]];
        fabric->rate[link] = cable->rate ? cable->rate : bandwidth;
        if (subnet->port) {
            subnet->port[link] = cable->ports[link % 2];
            subnet->lid[link] = cable->lids[link % 2];
        }
    }
}

// A node has as many links in as out, so dealing links to their sources in the order of their
// destinations fills the same buckets, each of them sorted.
static void index_links(weft_fabric *fabric) {
    weft_buckets in = weft_buckets_make(fabric->to, fabric->links, fabric->nodes);
    int *filled = WEFT_NEW(int, fabric->nodes);
    fabric->out = (weft_buckets){in.first, WEFT_NEW(int, fabric->links)};
    for (int i = 0; i < fabric->links; i++) {
        int from = weft_link_from(fabric, in.items[i]);
        fabric->out.items[in.first[from] + filled[from]++] = in.items[i];
    }
    free(filled);
    free(in.items);
}

// Gives each node that can be reached from those queued its parent's mark plus `step`.
static void flood(const weft_fabric *fabric, int *queue, int queued, int *marks, int step) {
    for (int head = 0; head < queued; head++) {
        weft_each_link (link, fabric, queue[head]) {
            if (marks[fabric->to[link]] < 0) {
                marks[fabric->to[link]] = marks[queue[head]] + step;
                queue[queued++] = fabric->to[link];
            }
        }
    }
}

static void find_levels_and_components(weft_fabric *fabric) {
    int *queue = WEFT_NEW(int, fabric->nodes), owned = fabric->rails.first[fabric->hosts];
    fabric->level = WEFT_NEW(int, fabric->nodes);
    fabric->component = WEFT_NEW(int, fabric->nodes);
    for (int node = 0; node < fabric->nodes; node++)
        fabric->level[node] = fabric->component[node] = -1;
    for (int i = 0; i < owned; i++)
        fabric->level[queue[i] = fabric->rails.items[i]] = 0;
    flood(fabric, queue, owned, fabric->level, 1);
    for (int node = 0; node < fabric->nodes; node++) {
        if (fabric->component[node] < 0) {
            fabric->component[queue[0] = node] = fabric->components++;
            flood(fabric, queue, 1, fabric->component, 0);
        }
    }
    free(queue);
}

int weft_draft_finish(weft_draft *draft, double bandwidth, weft_fabric **result) {
    WEFT_TRY(weft_draft_check(draft));
    if (!draft->hosts.count)
        return weft_fail(WEFT_ERR_INPUT, "the network has no hosts%s%s",
                         draft->faults.count ? "; " : "",
                         draft->faults.count ? draft->faults.items[0] : "");
    weft_fabric *fabric = *result = WEFT_NEW(weft_fabric, 1);
    *fabric = (weft_fabric){
        .format = draft->format,
        .hosts = draft->hosts.count,
        .adapters = (int)draft->nodes.count - draft->switches,
        .switches = draft->switches,
        .nodes = (int)draft->nodes.count,
        .links = 2 * (int)draft->cables.count,
        .blocks = draft->blocks,
        .host_names = draft->hosts,
        .shape = draft->shape,
        .subnet.guids = draft->guids,
        .faults = draft->faults,
    };
    draft->hosts = draft->guids = draft->faults = (weft_names){0};
    int *numbers = number_nodes(draft, fabric);
    lay_links(draft, numbers, bandwidth ? bandwidth : WEFT_DEFAULT_BANDWIDTH, fabric);
    free(numbers);
    index_links(fabric);
    find_levels_and_components(fabric);
    weft_find_faults(fabric);
    return WEFT_OK;
}

void weft_draft_free(weft_draft *draft) {
    for (size_t i = 0; i < draft->nodes.count; i++)
        free(draft->nodes.items[i].name);
    free(draft->nodes.items);
    free(draft->cables.items);
    free(draft->first_adapter.items);
    weft_names_free(&draft->hosts);
    weft_names_free(&draft->faults);
    weft_names_free(&draft->guids);
}
