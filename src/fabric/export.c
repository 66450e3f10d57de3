// Writes a network for Slurm and for Graphviz.

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/names.h"
#include "fabric/fabric.h"
#include "fabric/hostlist.h"

// Switches' names as Slurm can read them: plain characters, and no two alike.
static weft_names name_switches(const weft_fabric *fabric) {
    weft_names names = {0};
    for (int number = 0; number <= fabric->switches; number++) {
        char name[WEFT_MAX_NAME + 1];
        bool extra = number == fabric->switches;
        int length =
            snprintf(name, 65, "%.64s", extra ? "root" : fabric->names[fabric->adapters + number]);
        for (int i = 0; i < length; i++)
            name[i] = weft_name_character(name[i]) ? name[i] : '_';
        for (int suffix = number; weft_names_find(&names, name) >= 0; suffix += fabric->nodes)
            snprintf(name + WEFT_MIN(length, 50), 15, "_%d", suffix);
        weft_names_add(&names, name);
    }
    return names;
}

static void write_record(FILE *stream, const char *name, const char *key, char *const *names,
                         const weft_ints *members) {
    fprintf(stream, "SwitchName=%s %s=", name, key);
    weft_hostlist_write(stream, names, members->items, (int)members->count);
    fputc('\n', stream);
}

// By node: whether it is a named host's adapter, or a switch with one somewhere below it. The
// caller frees them.
static bool *find_ancestors_of_hosts(const weft_fabric *fabric) {
    bool *wanted = WEFT_NEW(bool, fabric->nodes);
    WEFT_SCOPED weft_ints pending = {0};
    WEFT_EXTEND(pending, fabric->rails.items, fabric->rails.first[fabric->hosts]);
    for (size_t i = 0; i < pending.count; i++) {
        int node = pending.items[i];
        wanted[node] = true;
        weft_each_link (link, fabric, node) {
            int above = fabric->to[link];
            if (wanted[above] || !weft_is_switch(fabric, above) ||
                fabric->level[above] != fabric->level[node] + 1)
                continue;
            wanted[above] = true;
            WEFT_PUSH(pending, above);
        }
    }
    return wanted;
}

// Lists what is one level below a switch: hosts for a leaf, and otherwise switches.
static void find_children(const weft_fabric *fabric, int node, const bool *wanted, int *listed_by,
                          weft_ints *children) {
    children->count = 0;
    weft_each_link (link, fabric, node) {
        int child = fabric->to[link];
        if (!wanted[child] || fabric->level[child] != fabric->level[node] - 1)
            continue;
        bool is_switch = weft_is_switch(fabric, child);
        child = is_switch ? child : fabric->owner[child];
        if (listed_by[child] != node)
            WEFT_PUSH(*children, is_switch ? child - fabric->adapters : child);
        listed_by[child] = node;
    }
}

// Slurm knows only trees, so cables within a level are left out. Where that would part the network,
// as in a torus, one more switch joins the tops.
void weft_fabric_write_slurm(const weft_fabric *fabric, FILE *stream) {
    WEFT_FREED_BY(weft_names_free) weft_names names = name_switches(fabric);
    WEFT_SCOPED weft_ints members = {0};
    WEFT_SCOPED int *listed_by = WEFT_NEW(int, fabric->nodes);
    WEFT_SCOPED bool *wanted = find_ancestors_of_hosts(fabric);
    bool level_cables = false;
    for (int node = fabric->adapters; node < fabric->nodes; node++) {
        find_children(fabric, node, wanted, listed_by, &members);
        bool leaf = fabric->level[node] == 1;
        if (members.count)
            write_record(stream, names.items[node - fabric->adapters], leaf ? "Nodes" : "Switches",
                         leaf ? fabric->host_names.items : names.items, &members);
        weft_each_link (link, fabric, node)
            level_cables |= fabric->level[fabric->to[link]] == fabric->level[node];
    }
    members.count = 0;
    for (int node = fabric->adapters; level_cables && node < fabric->nodes; node++) {
        if (!listed_by[node] && wanted[node])
            WEFT_PUSH(members, node - fabric->adapters);
    }
    if (members.count > 1) {
        fputs("# The network is not a tree. This switch stands for the cables within a level.\n",
              stream);
        write_record(stream, names.items[fabric->switches], "Switches", names.items, &members);
    }
}

void weft_fabric_write_graphviz(const weft_fabric *fabric, FILE *stream) {
    fputs("graph fabric {\n  overlap=false\n", stream);
    for (int node = 0; node < fabric->nodes; node++) {
        fprintf(stream, "  n%d [shape=%s label=\"", node,
                weft_is_switch(fabric, node) ? "box" : "ellipse");
        for (const char *letter = fabric->names[node]; *letter; letter++)
            fprintf(stream, "%s%c", strchr("\"\\", *letter) ? "\\" : "", *letter);
        bool stray = !weft_is_switch(fabric, node) && fabric->owner[node] < 0;
        fputs(stray ? "\" style=dashed]\n" : "\"]\n", stream);
    }
    for (int link = 0; link < fabric->links; link += 2) {
        int down = fabric->level[fabric->to[link]] > fabric->level[fabric->to[link + 1]];
        fprintf(stream, "  n%d -- n%d [tooltip=\"%g Gbit/s\"]\n", fabric->to[link + !down],
                fabric->to[link + down], fabric->rate[link] * 8e-9);
    }
    fputs("}\n", stream);
}
