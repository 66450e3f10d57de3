#include "fabric/draft.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/names.h"
#include "base/order.h"
#include "fabric/hostlist.h"

// Makes room for two more. The room doubles whenever the count reaches a power of two.
static void *grow(void *items, int count, size_t size) {
    return count & (count - 1) ? items : weft_resize(items, 2 * (size_t)count + 2, size);
}

static int add_node(weft_fabric *draft, const char *name, int owner) {
    char *copy = weft_copy_text(name);
    for (char *letter = copy; *letter; letter++) {
        if (*letter < ' ' || *letter > '~')
            *letter = '?';
    }
    draft->names = grow(draft->names, draft->nodes, sizeof *draft->names);
    draft->owner = grow(draft->owner, draft->nodes, sizeof *draft->owner);
    draft->names[draft->nodes] = copy;
    draft->owner[draft->nodes] = owner;
    return draft->nodes++;
}

int weft_draft_switch(weft_fabric *draft, const char *format, ...) {
    char name[WEFT_MAX_NAME + 1];
    WEFT_PRINT_ARGUMENTS(name, sizeof name, format);
    draft->switches++;
    return add_node(draft, name, WEFT_NO_ADAPTER);
}

int weft_draft_adapter(weft_fabric *draft, const char *name, const char *host) {
    draft->adapters++;
    return add_node(draft, name, host ? weft_names_add(&draft->host_names, host) : WEFT_NO_HOST);
}

int weft_draft_unnamed_adapter(weft_fabric *draft, const char *name) {
    draft->adapters++;
    return add_node(draft, name, WEFT_UNNAMED_HOST);
}

void weft_draft_switches(weft_fabric *draft, const char *stem, long count) {
    for (long i = 0; i < count; i++)
        weft_draft_switch(draft, "%s%ld", stem, i);
}

void weft_draft_join(weft_fabric *draft, int node, int other, double rate) {
    draft->to = grow(draft->to, draft->links, sizeof *draft->to);
    draft->rate = grow(draft->rate, draft->links, sizeof *draft->rate);
    draft->rate[draft->links] = draft->rate[draft->links + 1] = rate;
    draft->to[draft->links++] = other;
    draft->to[draft->links++] = node;
}

void weft_draft_trunk(weft_fabric *draft, int child, int parent) {
    WEFT_PUSH(draft->trunks, draft->links);
    weft_draft_join(draft, child, parent, 0);
}

void weft_draft_grid(weft_fabric *draft, const weft_shape *shape, int first, int switches) {
    for (int place = 0; place < switches; place++) {
        int node = first + place;
        for (int i = 0, stride = 1; i < shape->dimensions; stride *= shape->sizes[i++]) {
            int side = shape->sizes[i], here = place / stride % side;
            if (here + 1 < side)
                weft_draft_join(draft, node, node + stride, 0);
            else if (shape->wraps && side > 2)
                weft_draft_join(draft, node, node - here * stride, 0);
        }
    }
}

void weft_draft_add_hosts(weft_fabric *draft, long switches, long each) {
    for (int host = 0; host < switches * each; host++) {
        char name[16];
        snprintf(name, sizeof name, "h%d", host);
        weft_draft_join(draft, weft_draft_adapter(draft, name, name), host / each, 0);
    }
}

int weft_check_size(double hosts, double switches, double cables) {
    if (hosts > WEFT_MAX_HOSTS || switches > WEFT_MAX_SWITCHES || cables > WEFT_MAX_CABLES)
        return weft_fail(WEFT_ERR_INPUT,
                         "the network is over the limit of %d hosts, %d switches or %d cables",
                         WEFT_MAX_HOSTS, WEFT_MAX_SWITCHES, WEFT_MAX_CABLES);
    return WEFT_OK;
}

int weft_draft_check(const weft_fabric *draft) {
    return weft_check_size(draft->adapters, draft->switches, draft->links / 2.0);
}

// Hosts were numbered as their first adapters were added.
static void number_nodes(weft_fabric *fabric) {
    WEFT_SCOPED char **names = fabric->names;
    WEFT_SCOPED int *owners = fabric->owner, *numbers = WEFT_NEW(int, fabric->nodes);
    int next_adapter = fabric->host_names.count, next_switch = fabric->adapters;
    fabric->names = WEFT_NEW(char *, fabric->nodes);
    fabric->owner = WEFT_NEW(int, fabric->nodes);
    for (int node = 0; node < fabric->nodes; node++) {
        if (owners[node] == fabric->hosts)
            numbers[node] = fabric->hosts++;
        else
            numbers[node] = owners[node] == WEFT_NO_ADAPTER ? next_switch++ : next_adapter++;
        fabric->names[numbers[node]] = names[node];
        fabric->owner[numbers[node]] = owners[node];
    }
    for (int link = 0; link < fabric->links; link++)
        fabric->to[link] = numbers[fabric->to[link]];
}

// A node has as many links in as out, so dealing links to their sources in the order of their
// destinations fills the same buckets, each of them sorted.
static void index_links(weft_fabric *fabric) {
    weft_buckets in = weft_buckets_make(fabric->to, fabric->links, fabric->nodes);
    WEFT_SCOPED int *filled = WEFT_NEW(int, fabric->nodes);
    fabric->out = (weft_buckets){in.first, WEFT_NEW(int, fabric->links)};
    for (int i = 0; i < fabric->links; i++) {
        int from = weft_link_from(fabric, in.items[i]);
        fabric->out.items[in.first[from] + filled[from]++] = in.items[i];
    }
    free(in.items);
}

// Gives each switch that can be reached from the queued nodes its parent's mark plus `step`.
static void flood(const weft_fabric *fabric, int *queue, int queued, int *marks, int step) {
    for (int head = 0; head < queued; head++) {
        weft_each_link (link, fabric, queue[head]) {
            int next = fabric->to[link];
            if (marks[next] >= 0 || !weft_is_switch(fabric, next))
                continue;
            marks[next] = marks[queue[head]] + step;
            queue[queued++] = next;
        }
    }
}

static void find_levels(weft_fabric *fabric, int *queue) {
    int queued = 0;
    fabric->level = WEFT_NEW(int, fabric->nodes);
    for (int node = 0; node < fabric->nodes; node++) {
        bool on_host = fabric->owner[node] >= 0 || fabric->owner[node] == WEFT_UNNAMED_HOST;
        fabric->level[node] = on_host ? 0 : -1;
        if (on_host)
            queue[queued++] = node;
    }
    flood(fabric, queue, queued, fabric->level, 1);
    for (int adapter = 0; adapter < fabric->adapters; adapter++) {
        int above = fabric->level[fabric->to[weft_adapter_link(fabric, adapter)]];
        if (fabric->owner[adapter] == WEFT_NO_HOST && above >= 0)
            fabric->level[adapter] = above + 1;
    }
}

// Hosts do not forward, so an adapter with cables into two parts counts to that of its first.
static void find_components(weft_fabric *fabric, int *queue) {
    fabric->component = WEFT_NEW(int, fabric->nodes);
    for (int node = 0; node < fabric->nodes; node++)
        fabric->component[node] = -1;
    for (int node = 0; node < fabric->nodes; node++) {
        int home =
            weft_is_switch(fabric, node) ? node : fabric->to[weft_adapter_link(fabric, node)];
        if (fabric->component[home] < 0) {
            fabric->component[home] = fabric->components++;
            queue[0] = home;
            flood(fabric, queue, 1, fabric->component, 0);
        }
        fabric->component[node] = fabric->component[home];
    }
}

int weft_draft_finish(weft_fabric *draft) {
    if (!draft->host_names.count)
        return weft_fail(WEFT_ERR_INPUT, "the network has no hosts%s%s",
                         draft->faults.count ? "; " : "",
                         draft->faults.count ? draft->faults.items[0] : "");
    number_nodes(draft);
    draft->rails = weft_buckets_make(draft->owner, draft->adapters, draft->hosts);
    index_links(draft);
    WEFT_SCOPED int *queue = WEFT_NEW(int, draft->nodes);
    find_levels(draft, queue);
    find_components(draft, queue);
    weft_find_faults(draft);
    return WEFT_OK;
}
