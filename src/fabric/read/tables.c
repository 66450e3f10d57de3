// Reads InfiniBand's linear forwarding tables, as ibroute and dump_fts print them:
//
//     Unicast lids [0x0-0x6a] of switch Lid 3 guid 0x00066a00e3006cb2 (ibcore01):
//     0x0004 022 : (Switch portguid 0x00066a00e3006cb4: 'ibedge02')

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/names.h"
#include "fabric/draft.h"
#include "fabric/fabric.h"
#include "fabric/text.h"

enum { PORTS = 256 };

typedef struct {
    weft_fabric *fabric;
    weft_text *text;
    int node;                   // the switch whose table is being read, or 0
    int links[PORTS];           // of that switch, by port
    size_t entries, latest_lid; // of this table, whose LIDs rise
    bool multicast;             // the table is of no use here
} table_reader;

static int start_table(table_reader *reader, const char *line) {
    weft_fabric *fabric = reader->fabric;
    const char *guid = strstr(line, " guid ");
    if (!guid)
        return weft_text_fail(reader->text, "the heading of a table must give the switch's guid");
    char key[24];
    snprintf(key, sizeof key, "%016llx", strtoull(guid + strlen(" guid "), NULL, 16));
    int number = weft_names_find(&fabric->subnet.guids, key);
    if (number < 0)
        return weft_text_fail(reader->text, "the switch 0x%s is not in this network", key);
    reader->node = fabric->adapters + number;
    reader->entries = reader->multicast = 0;
    memset(reader->links, -1, sizeof reader->links);
    weft_each_link (link, fabric, reader->node)
        reader->links[fabric->subnet.ports.items[link].number] = link;
    return WEFT_OK;
}

static int add_entry(table_reader *reader, char *line) {
    weft_fabric *fabric = reader->fabric;
    char *middle, *rest;
    unsigned long lid = strtoul(line, &middle, 16), port = strtoul(middle, &rest, 10);
    if (rest == middle || port >= PORTS)
        return weft_text_fail(reader->text, "expected a LID and a port, as in '0x0004 022'");
    if (!reader->node || (reader->entries++ && lid < reader->latest_lid))
        return weft_text_fail(reader->text, "this table has no heading 'Unicast lids ...'");
    // Damaged dumps repeat a LID. Which entry is true cannot be told, and the last one stands.
    if (reader->entries > 1 && lid == reader->latest_lid)
        weft_add_fault(fabric, "the forwarding table of %s repeats the LID 0x%04lx",
                       fabric->names[reader->node], lid);
    reader->latest_lid = lid;
    if (lid > WEFT_HIGHEST_LID) // no port has it
        return WEFT_OK;
    weft_ints *table = &fabric->subnet.table[reader->node - fabric->adapters];
    while (table->count <= lid)
        WEFT_PUSH(*table, -1);
    table->items[lid] = reader->links[port];
    return WEFT_OK;
}

static void find_short_tables(weft_fabric *fabric) {
    for (int node = fabric->adapters; node < fabric->nodes; node++) {
        int missing = 0;
        for (int adapter = 0; adapter < fabric->adapters; adapter++)
            missing += weft_table_link(fabric, node, adapter) < 0;
        if (missing)
            weft_add_fault(fabric, "the forwarding table of %s lacks %d of %d adapters",
                           fabric->names[node], missing, fabric->adapters);
    }
}

int weft_fabric_read_routes(weft_fabric *fabric, weft_text *text) {
    if (!fabric->subnet.ports.count)
        return weft_fail(WEFT_ERR_INPUT,
                         "%s: forwarding tables go with a network read from ibnetdiscover",
                         text->name);
    if (!weft_text_has_line(text, "Unicast lids"))
        return weft_fail(WEFT_ERR_INPUT,
                         "%s has no forwarding table; give the output of ibroute or dump_fts",
                         text->name);
    table_reader reader = {.fabric = fabric, .text = text};
    fabric->subnet.table = WEFT_NEW(weft_ints, fabric->switches);
    for (char *line; (line = weft_text_line(text));) {
        if (weft_begins_with(line, "Unicast lids"))
            WEFT_TRY(start_table(&reader, line));
        else if (weft_begins_with(line, "Multicast"))
            reader.multicast = true;
        else if (!reader.multicast && weft_begins_with(line, "0x"))
            WEFT_TRY(add_entry(&reader, line));
    }
    find_short_tables(fabric);
    return WEFT_OK;
}
