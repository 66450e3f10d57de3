// Reads InfiniBand's linear forwarding tables, as ibroute and dump_fts print them:
//
//     Unicast lids [0x0-0x6a] of switch Lid 3 guid 0x00066a00e3006cb2 (ibcore01):
//     0x0004 022 : (Switch portguid 0x00066a00e3006cb4: 'ibedge02')

#include "fabric/draft.h"

enum { PORTS = 256 };

typedef struct {
    weft_fabric *fabric;
    weft_text *text;
    weft_ints *table;           // the one being read, or NULL
    int links[PORTS];           // of its switch, by port
    size_t highest_lid;         // of any adapter: entries beyond it are never used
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
    reader->table = &fabric->subnet.table[number];
    reader->entries = reader->multicast = 0;
    for (int port = 0; port < PORTS; port++)
        reader->links[port] = -1;
    weft_each_link (link, fabric, fabric->adapters + number)
        reader->links[fabric->subnet.port[link]] = link;
    return WEFT_OK;
}

static int add_entry(table_reader *reader, char *line) {
    char *middle, *rest;
    unsigned long lid = strtoul(line, &middle, 16), port = strtoul(middle, &rest, 10);
    if (rest == middle || port >= PORTS)
        return weft_text_fail(reader->text, "expected a LID and a port, as in '0x0004 022'");
    if (!reader->table || (reader->entries++ && lid < reader->latest_lid))
        return weft_text_fail(reader->text, "this table has no heading 'Unicast lids ...'");
    // Damaged dumps repeat a LID. Which entry is true cannot be told, and the last one stands.
    if (reader->entries > 1 && lid == reader->latest_lid) {
        weft_fabric *fabric = reader->fabric;
        weft_add_fault(&fabric->faults, "the forwarding table of %s repeats the LID 0x%04lx",
                       fabric->names[fabric->adapters + (reader->table - fabric->subnet.table)],
                       lid);
    }
    reader->latest_lid = lid;
    if (lid > reader->highest_lid)
        return WEFT_OK;
    while (reader->table->count <= lid)
        WEFT_PUSH(*reader->table, -1);
    reader->table->items[lid] = reader->links[port];
    return WEFT_OK;
}

static void find_short_tables(weft_fabric *fabric) {
    for (int number = 0; number < fabric->switches; number++) {
        const weft_ints *table = &fabric->subnet.table[number];
        int missing = 0;
        for (int adapter = 0; adapter < fabric->adapters; adapter++) {
            size_t lid = fabric->subnet.lid[weft_adapter_link(fabric, adapter)];
            missing += lid >= table->count || table->items[lid] < 0;
        }
        if (missing)
            weft_add_fault(&fabric->faults, "the forwarding table of %s lacks %d of %d adapters",
                           fabric->names[fabric->adapters + number], missing, fabric->adapters);
    }
}

int weft_fabric_read_routes(weft_fabric *fabric, weft_text *text) {
    if (!fabric->subnet.lid)
        return weft_fail(WEFT_ERR_INPUT,
                         "%s: forwarding tables go with a network read from ibnetdiscover",
                         text->name);
    if (!weft_text_has_line(text, "Unicast lids"))
        return weft_fail(WEFT_ERR_INPUT,
                         "%s has no forwarding table; give the output of ibroute or dump_fts",
                         text->name);
    table_reader reader = {.fabric = fabric, .text = text};
    for (int link = 0; link < fabric->links; link++) {
        if (!weft_is_switch(fabric, weft_link_from(fabric, link)))
            reader.highest_lid = WEFT_MAX(reader.highest_lid, fabric->subnet.lid[link]);
    }
    if (!fabric->subnet.table)
        fabric->subnet.table = WEFT_NEW(weft_ints, fabric->switches);
    for (char *line; (line = weft_text_line(text));) {
        if (!strncasecmp(line, "Unicast lids", strlen("Unicast lids")))
            WEFT_TRY(start_table(&reader, line));
        else if (!strncasecmp(line, "Multicast", strlen("Multicast")))
            reader.multicast = true;
        else if (!reader.multicast && !strncasecmp(line, "0x", 2))
            WEFT_TRY(add_entry(&reader, line));
    }
    find_short_tables(fabric);
    return WEFT_OK;
}
