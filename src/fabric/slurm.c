#include "fabric/slurm.h"

typedef struct {
    weft_slurm_topology *topology;
    int node;  // the switch that is being given hosts; in a ring, the latest one
    int first; // a ring's first switch
    int count;
} listing;

static int attach_host(void *context, const char *name) {
    listing *list = context;
    weft_draft *draft = list->topology->draft;
    weft_ints *latest = &list->topology->latest_switch;
    int adapter = weft_draft_host(draft, name);
    WEFT_TRY(weft_draft_check(draft));
    size_t host = draft->nodes.items[adapter].host;
    if (host == latest->count)
        WEFT_PUSH(*latest, -1);
    if (latest->items[host] == list->node) {
        // Each repeat costs as much as a cable, so that a short file cannot take for ever.
        weft_add_fault(&draft->faults, "%s is listed twice under %s", name,
                       draft->nodes.items[list->node].name);
        return weft_check_size(0, 0, (double)++list->topology->repeats);
    }
    latest->items[host] = list->node;
    weft_draft_join(draft, adapter, list->node);
    return WEFT_OK;
}

// A host in a ring forwards for its neighbours, so it gets a switch of its own.
static int extend_ring(void *context, const char *name) {
    listing *list = context;
    int node = weft_draft_switch(list->topology->draft, "%s.ring", name);
    if (list->count++)
        weft_draft_join(list->topology->draft, list->node, node);
    else
        list->first = node;
    list->node = node;
    return attach_host(list, name);
}

static int add_ring(weft_slurm_topology *topology, const char *hosts) {
    listing list = {.topology = topology};
    WEFT_TEXT_TRY(topology->text, weft_hostlist_each(hosts ? hosts : "", extend_ring, &list));
    if (list.count > 2)
        weft_draft_join(topology->draft, list.node, list.first);
    return WEFT_OK;
}

static bool is_name(const char *name) {
    size_t length = 0;
    while (weft_name_character(name[length]))
        length++;
    return length && length <= WEFT_MAX_NAME && !name[length];
}

int weft_slurm_add(weft_slurm_topology *topology, weft_slurm_kind kind, const char *name,
                   const char *hosts, const char *children) {
    weft_text *text = topology->text;
    if (!is_name(name))
        return weft_text_fail(
            text, "'%.60s': a name may have only letters, digits and - _ . : + @ /", name);
    if (kind == WEFT_SLURM_RING)
        return add_ring(topology, hosts);
    size_t number = weft_names_add(&topology->names, name);
    if (number < topology->records.count)
        return weft_text_fail(text, "%s is already defined, on line %d", name,
                              topology->records.items[number].line);
    listing list = {topology, .node = weft_draft_switch(topology->draft, "%s", name)};
    WEFT_PUSH(topology->records,
              (weft_slurm_record){text->line, children ? weft_copy_text(children) : NULL});
    WEFT_PUSH(topology->nodes, list.node);
    if (kind == WEFT_SLURM_BLOCK)
        WEFT_PUSH(topology->blocks, list.node);
    if (!hosts && !children)
        weft_add_fault(&topology->draft->faults, "%s lists nothing below it", name);
    WEFT_TEXT_TRY(text, weft_hostlist_each(hosts ? hosts : "", attach_host, &list));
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
            weft_draft_join(topology->draft, row[i], parent);
            row[i / run] = parent;
        }
        count = (count + run - 1) / run;
    }
}

// Who lists whom: switch s has the children items[first[s]] up to items[first[s + 1]], sorted.
typedef struct {
    weft_slurm_topology *topology;
    weft_ints first, items;
} family_tree;

static int note_child(void *context, const char *name) {
    family_tree *tree = context;
    int child = weft_names_find(&tree->topology->names, name);
    if (child < 0)
        return weft_fail(WEFT_ERR_INPUT, "the switch %s is not defined", name);
    WEFT_PUSH(tree->items, child);
    return weft_check_size(0, 0, (double)tree->items.count);
}

static bool lists(const family_tree *tree, int parent, int child) {
    int first = tree->first.items[parent], count = tree->first.items[parent + 1] - first;
    return count &&
           bsearch(&child, tree->items.items + first, count, sizeof child, weft_compare_ints);
}

static int gather_children(family_tree *tree) {
    weft_slurm_topology *topology = tree->topology;
    WEFT_PUSH(tree->first, 0);
    for (size_t i = 0; i < topology->records.count; i++) {
        const weft_slurm_record *record = &topology->records.items[i];
        size_t first = tree->items.count;
        topology->text->line = record->line;
        if (record->children)
            WEFT_TEXT_TRY(topology->text, weft_hostlist_each(record->children, note_child, tree));
        if (tree->items.count > first)
            qsort(tree->items.items + first, tree->items.count - first, sizeof(int),
                  weft_compare_ints);
        WEFT_PUSH(tree->first, (int)tree->items.count);
    }
    return WEFT_OK;
}

// Some sites' tools list every neighbour of a switch, its parent too. Two switches that list each
// other are therefore one cable and a fault; any other cycle is an error.
static bool is_mutual(const family_tree *tree, int parent, int child) {
    return parent != child && lists(tree, child, parent);
}

static int refuse_cycles(const family_tree *tree) {
    enum { UNSEEN, OPEN, CLOSED };
    weft_slurm_topology *topology = tree->topology;
    int count = topology->names.count, failure = WEFT_OK;
    int *stack = WEFT_NEW(int, count), *done = WEFT_NEW(int, count);
    char *state = WEFT_NEW(char, count);
    for (int root = 0; root < count && !failure; root++) {
        stack[0] = root;
        for (int depth = state[root] == UNSEEN; depth && !failure;) {
            int parent = stack[depth - 1], next = tree->first.items[parent] + done[parent]++;
            state[parent] = next < tree->first.items[parent + 1] ? OPEN : CLOSED;
            if (state[parent] == CLOSED) {
                depth--;
                continue;
            }
            int child = tree->items.items[next];
            if (state[child] == CLOSED || is_mutual(tree, parent, child))
                continue;
            topology->text->line = topology->records.items[parent].line;
            if (state[child] == OPEN)
                failure =
                    weft_text_fail(topology->text, "%s lists %s, which makes a cycle",
                                   topology->names.items[parent], topology->names.items[child]);
            else
                stack[depth++] = child;
        }
    }
    free(stack);
    free(done);
    free(state);
    return failure;
}

static void join_switches(const family_tree *tree) {
    const weft_slurm_topology *topology = tree->topology;
    for (int parent = 0; parent < topology->names.count; parent++) {
        for (int i = tree->first.items[parent], last = -1; i < tree->first.items[parent + 1]; i++) {
            int child = tree->items.items[i];
            if (child > parent && is_mutual(tree, parent, child))
                weft_add_fault(&topology->draft->faults,
                               "%s and %s list each other, a cycle; taken as one cable",
                               topology->names.items[parent], topology->names.items[child]);
            else if (child != last)
                weft_draft_join(topology->draft, topology->nodes.items[child],
                                topology->nodes.items[parent]);
            last = child;
        }
    }
}

int weft_slurm_finish(weft_slurm_topology *topology, int failure) {
    family_tree tree = {.topology = topology};
    if (!failure && !(failure = gather_children(&tree)) && !(failure = refuse_cycles(&tree))) {
        join_switches(&tree);
        join_blocks(topology);
    }
    free(tree.first.items);
    free(tree.items.items);
    for (size_t i = 0; i < topology->records.count; i++)
        free(topology->records.items[i].children);
    free(topology->records.items);
    free(topology->nodes.items);
    free(topology->blocks.items);
    free(topology->block_sizes.items);
    free(topology->latest_switch.items);
    weft_names_free(&topology->names);
    return failure;
}
