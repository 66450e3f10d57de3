#include "fabric/read/slurm.h"

#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "base/order.h"
#include "fabric/hostlist.h"

static int attach_host(weft_slurm_topology *topology, const char *name, int node) {
    weft_fabric *draft = topology->draft;
    size_t host = weft_names_add(&draft->host_names, name);
    if (host == topology->adapters.count) {
        WEFT_PUSH(topology->adapters, weft_draft_adapter(draft, name, name));
        WEFT_PUSH(topology->latest_switch, -1);
    }
    if (topology->latest_switch.items[host] == node) {
        // Each repeat costs as much as a cable, so that a short file cannot take for ever.
        weft_add_fault(draft, "%s is listed twice under %s", name, draft->names[node]);
        return weft_check_size(0, 0, (double)++topology->repeats);
    }
    topology->latest_switch.items[host] = node;
    weft_draft_join(draft, topology->adapters.items[host], node, 0);
    return weft_draft_check(draft);
}

// A host in a ring forwards for its neighbours, so it gets a switch of its own.
static int add_ring(weft_slurm_topology *topology, const char *hosts) {
    WEFT_SCOPED weft_chars names = {0};
    WEFT_TEXT_TRY(topology->text, weft_hostlist_read(hosts, &names));
    int first = topology->draft->nodes, last = first, length = 0;
    weft_each_name (name, names) {
        int node = weft_draft_switch(topology->draft, "%s.ring", name);
        if (length++)
            weft_draft_join(topology->draft, last, node, 0);
        WEFT_TEXT_TRY(topology->text, attach_host(topology, name, node));
        last = node;
    }
    if (length > 2)
        weft_draft_join(topology->draft, last, first, 0);
    return WEFT_OK;
}

// `first` is the torus's first switch.
static int fill_region(weft_slurm_topology *topology, const weft_torus_region *region, int first) {
    const int *sides = topology->torus.sizes;
    long places = 1, filled = 0;
    for (int i = 0; i < 3; i++) {
        if (region->sides[i] < 1 || region->anchor[i] + region->sides[i] > sides[i])
            return weft_fail(WEFT_ERR_INPUT, "a region must lie within its torus");
        places *= region->sides[i];
    }
    WEFT_SCOPED weft_chars names = {0};
    WEFT_TRY(weft_hostlist_read(region->hosts ?: "", &names));
    weft_each_name (name, names) {
        if (filled == places)
            return weft_fail(WEFT_ERR_INPUT, "there are more nodes than the %ld places", places);
        long node = first, rest = filled++;
        for (int i = 0, stride = 1; i < 3; stride *= sides[i++]) {
            node += (region->anchor[i] + rest % region->sides[i]) * stride;
            rest /= region->sides[i];
        }
        WEFT_TRY(attach_host(topology, name, (int)node));
    }
    if (filled && filled < places)
        weft_assume(&topology->draft->assumptions,
                    "%ld nodes are taken to fill the first of a torus's %ld places; topology.yaml "
                    "says where they are",
                    filled, places);
    return WEFT_OK;
}

int weft_slurm_add_torus(weft_slurm_topology *topology, const char *name, const long sides[3],
                         const weft_torus_region *regions, int count) {
    weft_fabric *draft = topology->draft;
    double places = (double)sides[0] * (double)sides[1] * (double)sides[2];
    if (places < 1)
        return weft_text_fail(topology->text, "a torus needs three dimensions of 1 or more");
    WEFT_TEXT_TRY(topology->text, weft_check_size(0, places + draft->switches, 0));
    topology->torus = (weft_shape){weft_in_dimension_order, .dimensions = 3, .wraps = true,
                                   .sizes = {sides[0], sides[1], sides[2]}};
    topology->torus_places = (int)places;
    int first = draft->nodes;
    WEFT_SCOPED char *stem = weft_format("%s.", name);
    weft_draft_switches(draft, stem, (long)places);
    weft_draft_grid(draft, &topology->torus, first, (int)places);
    for (int i = 0; i < count; i++)
        WEFT_TEXT_TRY(topology->text, fill_region(topology, &regions[i], first));
    return WEFT_OK;
}

// Whether the network is one torus with the hosts in the order of its places, as a generator's is.
static bool is_plain_torus(const weft_slurm_topology *topology) {
    const weft_fabric *draft = topology->draft;
    int places = topology->torus_places, host_links = 0;
    if (draft->switches != places || draft->adapters != places)
        return false;
    for (int link = 0; link < draft->links; link++) {
        int host = draft->owner[weft_link_from(draft, link)];
        if (host >= 0 && draft->to[link] != host_links++)
            return false;
    }
    return host_links == places;
}

int weft_slurm_add(weft_slurm_topology *topology, weft_slurm_kind kind, const char *name,
                   const char *hosts, const char *children) {
    weft_text *text = topology->text;
    size_t length = weft_name_length(name);
    if (!length || length > WEFT_MAX_NAME || name[length])
        WEFT_TEXT_TRY(text, weft_bad_name(name));
    if (kind == WEFT_SLURM_RING)
        return add_ring(topology, hosts ? hosts : "");
    size_t number = weft_names_add(&topology->names, name);
    if (number < topology->records.count)
        return weft_text_fail(text, "%s is already defined, on line %d", name,
                              topology->records.items[number].line);
    int node = weft_draft_switch(topology->draft, "%s", name);
    WEFT_PUSH(topology->records,
              (weft_slurm_record){text->line, node,
                                  .listed = weft_copy_text(children ? children : ""),
                                  .has_hosts = hosts});
    if (kind == WEFT_SLURM_BLOCK)
        WEFT_PUSH(topology->blocks, node);
    if (!hosts && !children)
        weft_add_fault(topology->draft, "%s lists nothing below it", name);
    WEFT_SCOPED weft_chars names = {0};
    WEFT_TEXT_TRY(text, weft_hostlist_read(hosts ? hosts : "", &names));
    weft_each_name (host, names)
        WEFT_TEXT_TRY(text, attach_host(topology, host, node));
    WEFT_TEXT_TRY(text, weft_draft_check(topology->draft));
    return WEFT_OK;
}

int weft_slurm_add_block_size(weft_slurm_topology *topology, const char *size) {
    weft_ints *sizes = &topology->block_sizes;
    long value, last = sizes->count ? sizes->items[sizes->count - 1] : 0;
    if (!weft_scan_whole(size, &value) || value <= last || value > WEFT_MAX_HOSTS ||
        (last && value % last))
        return weft_text_fail(topology->text,
                              "the block size '%.40s' must be a larger multiple of the one before",
                              size);
    WEFT_PUSH(*sizes, (int)value);
    return WEFT_OK;
}

// Each larger block size becomes a level of switches, and one more switch joins what is left.
static void join_blocks(weft_slurm_topology *topology) {
    const weft_ints *sizes = &topology->block_sizes;
    int *row = topology->blocks.items, count = (int)topology->blocks.count;
    topology->draft->blocks = count;
    for (size_t level = 1; count > 1; level++) {
        int run = level < sizes->count ? sizes->items[level] / sizes->items[level - 1] : count;
        for (int i = 0, parent = 0; i < count; i++) {
            if (i % run == 0)
                parent = weft_draft_switch(topology->draft, "blocks.%zu.%d", level, i / run);
            weft_draft_trunk(topology->draft, row[i], parent);
            row[i / run] = parent;
        }
        count = (count + run - 1) / run;
    }
}

static int find_children(weft_slurm_topology *topology, weft_slurm_record *record) {
    WEFT_SCOPED weft_chars names = {0};
    WEFT_TRY(weft_hostlist_read(record->listed, &names));
    weft_each_name (name, names) {
        int child = weft_names_find(&topology->names, name);
        if (child < 0)
            return weft_fail(WEFT_ERR_INPUT, "the switch %s is not defined", name);
        WEFT_PUSH(record->children, child);
    }
    if (record->children.count)
        qsort(record->children.items, record->children.count, sizeof(int), weft_compare_ints);
    topology->children += (long)record->children.count;
    return weft_check_size(0, 0, (double)topology->children);
}

// Some sites' tools list every neighbour of a switch, its parent too. Two switches that list each
// other are therefore one cable and a fault; any other cycle is an error.
static bool is_mutual(const weft_slurm_topology *topology, int parent, int child) {
    const weft_ints *listed = &topology->records.items[child].children;
    return parent != child && listed->count &&
           bsearch(&parent, listed->items, listed->count, sizeof parent, weft_compare_ints);
}

// Searches depth first. A switch that has been searched before has no child left to try.
static int refuse_cycles(weft_slurm_topology *topology, int root) {
    WEFT_SCOPED weft_ints stack = {0};
    WEFT_PUSH(stack, root);
    while (stack.count) {
        int parent = stack.items[stack.count - 1];
        weft_slurm_record *record = &topology->records.items[parent];
        record->open = record->searched < record->children.count;
        if (!record->open) {
            stack.count--;
            continue;
        }
        int child = record->children.items[record->searched++];
        if (is_mutual(topology, parent, child))
            continue;
        topology->text->line = record->line;
        if (topology->records.items[child].open)
            return weft_text_fail(topology->text, "%s lists %s, which makes a cycle",
                                  topology->names.items[parent], topology->names.items[child]);
        WEFT_PUSH(stack, child);
    }
    return WEFT_OK;
}

// Of two switches that list each other, one with hosts is the lower; or else the earlier one is.
static bool lies_below(const weft_slurm_topology *topology, int one, int other) {
    const weft_slurm_record *records = topology->records.items;
    return records[one].has_hosts == records[other].has_hosts ? one < other
                                                              : records[one].has_hosts;
}

static void join_children(weft_slurm_topology *topology, int parent) {
    const weft_slurm_record *records = topology->records.items;
    for (int i = 0, last = -1; i < (int)records[parent].children.count; i++) {
        int child = records[parent].children.items[i];
        if (is_mutual(topology, parent, child) && lies_below(topology, parent, child))
            weft_add_fault(topology->draft,
                           "%s and %s list each other, a cycle; taken as one trunk",
                           topology->names.items[parent], topology->names.items[child]);
        else if (child != last)
            weft_draft_trunk(topology->draft, records[child].node, records[parent].node);
        last = child;
    }
}

int weft_slurm_finish(weft_slurm_topology *topology) {
    for (int i = 0; i < topology->names.count; i++) {
        topology->text->line = topology->records.items[i].line;
        WEFT_TEXT_TRY(topology->text, find_children(topology, &topology->records.items[i]));
    }
    for (int parent = 0; parent < topology->names.count; parent++) {
        WEFT_TRY(refuse_cycles(topology, parent));
        join_children(topology, parent);
    }
    join_blocks(topology);
    if (is_plain_torus(topology))
        topology->draft->shape = topology->torus;
    return WEFT_OK;
}

void weft_slurm_free(weft_slurm_topology *topology) {
    for (size_t i = 0; i < topology->records.count; i++) {
        free(topology->records.items[i].listed);
        free(topology->records.items[i].children.items);
    }
    free(topology->records.items);
    free(topology->blocks.items);
    free(topology->block_sizes.items);
    free(topology->adapters.items);
    free(topology->latest_switch.items);
    weft_names_free(&topology->names);
}
