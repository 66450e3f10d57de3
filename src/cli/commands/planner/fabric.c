#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/planner/network.h"
#include "fabric/distance.h"
#include "fabric/fabric.h"
#include "fabric/route.h"

static weft_fabric *fabric;

static void count_parts(json_t *result) {
    int leaves = 0, trunks = 0;
    for (int node = fabric->adapters; node < fabric->nodes; node++)
        leaves += fabric->level[node] == 1;
    for (int link = 0; link < fabric->links; link += 2)
        trunks += weft_joins_switches(fabric, link);
    weft_put_text(result, "format", fabric->format);
    weft_put_whole(result, "hosts", fabric->hosts);
    weft_put_whole(result, "adapters", fabric->adapters);
    weft_put_whole(result, "switches", fabric->switches);
    weft_put_whole(result, "leaf_switches", leaves);
    if (fabric->blocks)
        weft_put_whole(result, "blocks", fabric->blocks);
    weft_put_whole(result, "links", fabric->links / 2);
    weft_put_whole(result, "switch_links", trunks);
    weft_put_whole(result, "components", fabric->components);
    weft_inventory parts = weft_fabric_inventory(fabric);
    weft_put_whole(result, "cables", parts.cables);
    weft_put_whole(result, "ports", parts.ports);
    weft_put_whole(result, "most_ports", parts.most_ports);
}

static void measure(json_t *result) {
    weft_distances ends = weft_adapter_distances(fabric, NULL, 0);
    weft_distances switches = weft_switch_distances(fabric);
    double ratio = weft_fabric_oversubscription(fabric);
    weft_put_whole(result, "diameter", ends.diameter);
    weft_put_real(result, "aspl", ends.aspl);
    weft_put_whole(result, "switch_diameter", switches.diameter);
    weft_put_real(result, "switch_aspl", switches.aspl);
    json_object_set_new(result, "estimated", json_boolean(ends.estimated || switches.estimated));
    weft_put_real(result, "oversubscription", ratio > 0 ? ratio : NAN);
}

static void audit_tables(json_t *result, json_t *faults) {
    weft_table_audit audit = weft_audit_tables(fabric);
    json_t *lengths = json_object();
    for (size_t length = 0; length < audit.by_length.count; length++) {
        WEFT_SCOPED char *key = weft_format("%zu", length);
        if (audit.by_length.items[length])
            weft_put_whole(lengths, key, audit.by_length.items[length]);
    }
    free(audit.by_length.items);
    json_object_set_new(result, "pairs_by_links", lengths);
    weft_put_whole(result, "most_pairs_on_a_link", audit.busiest);
    weft_put_whole(result, "unroutable_pairs", audit.unroutable);
    if (audit.unroutable)
        json_array_append_new(
            faults, json_sprintf("%ld pairs are unroutable, such as %s to %s", audit.unroutable,
                                 fabric->names[audit.example[0]], fabric->names[audit.example[1]]));
}

static int run(const weft_arguments *arguments, json_t *result) {
    WEFT_TRY(weft_open_any_fabric(arguments, arguments->operands[0], &fabric));
    if (weft_option_given(arguments, "slurm-conf"))
        WEFT_TRY(weft_need_host_names(fabric));
    FILE *topology = weft_option_output(arguments, "slurm-conf");
    if (topology)
        weft_fabric_write_slurm(fabric, topology);
    FILE *drawing = weft_option_output(arguments, "dot");
    if (drawing)
        weft_fabric_write_graphviz(fabric, drawing);
    WEFT_TRY(weft_output_close());
    json_t *faults = json_array();
    for (int i = 0; i < fabric->faults.count; i++)
        json_array_append_new(faults, json_string(fabric->faults.items[i]));
    count_parts(result);
    measure(result);
    weft_put_text(result, "routing", weft_routing_name(fabric));
    if (fabric->subnet.table)
        audit_tables(result, faults);
    json_object_set_new(result, "faults", faults);
    weft_put_assumptions(result, fabric);
    return WEFT_OK;
}

static void show_faults(const json_t *result) {
    const json_t *faults = json_object_get(result, "faults");
    for (size_t i = 0; i < json_array_size(faults); i++)
        printf("%sfault: %s\n", i ? "" : "\n", json_string_value(json_array_get(faults, i)));
}

const weft_command weft_command_fabric = {
    .name = "fabric",
    .operands = "FABRIC",
    .summary = "Describe a network: its size, distances and faults",
    .details = WEFT_FABRIC_HELP,
    .options =
        (const weft_option[]){
            WEFT_FABRIC_OPTIONS,
            {"slurm-conf", "FILE", "write the network as Slurm's topology.conf"},
            {"dot", "FILE", "write the network for Graphviz"},
            {0},
        },
    .run = run,
    .withheld = "faults",
    .show = show_faults,
};
