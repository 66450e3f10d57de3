// Every reader of networks. What follows a form feed is given as forwarding tables.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/load.h"
#include "fabric/distance.h"
#include "fabric/fabric.h"
#include "fabric/route.h"
#include "fabric/text.h"
#include "fuzz.h"

static void exercise(const weft_fabric *fabric) {
    weft_router *router = weft_router_make(fabric);
    weft_ints links = {0};
    for (int host = 0; host < fabric->hosts; host++)
        weft_find_route(router, host, (host * 7 + 1) % fabric->hosts, &links);
    free(links.items);
    weft_router_free(router);
    weft_distances distances = weft_adapter_distances(fabric, NULL, 0);
    CHECK(distances.aspl <= distances.diameter + 1e-9);
    CHECK(weft_fabric_oversubscription(fabric) >= 0);
    if (fabric->subnet.table)
        free(weft_audit_tables(fabric).by_length.items);
    FILE *sink = fopen("/dev/null", "we");
    weft_fabric_write_slurm(fabric, sink);
    weft_fabric_write_graphviz(fabric, sink);
    fclose(sink);
}

// Long ranges are lawful and only slow the search down.
static bool has_long_range(const char *text) {
    int digits = 0;
    for (bool inside = false; *text; text++) {
        inside = *text == '[' || (inside && *text != ']');
        digits = *text == '\n' ? 0 : digits + (inside && *text >= '0' && *text <= '9');
        if (digits > 5)
            return true;
    }
    return false;
}

// The fuzzer follows only code that was there before its first input.
int LLVMFuzzerInitialize(int *count, char ***words);
int LLVMFuzzerInitialize(int *count, char ***words) {
    (void)count, (void)words;
    CHECK(!weft_load("yaml", "weft_yaml_reader", &(const void *){NULL}));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *content = fuzz_text(data, size), *tables = content;
    weft_text text = {.name = "fabric", .rest = strsep(&tables, "\f")};
    weft_fabric_options options = {
        .text = &text, .routing = size % 3 ? NULL : "hashed", .rails = size % 7 ? NULL : "2"};
    weft_fabric *fabric = NULL;
    if (!has_long_range(content) && !weft_fabric_open(text.name, &options, &fabric)) {
        if (tables)
            weft_fabric_read_routes(fabric, &(weft_text){.name = "tables", .rest = tables});
        if (fabric->nodes < 300) {
            exercise(fabric);
            weft_loss loss = {.link = (int)(size % fabric->links), .node = -1};
            if (size % 2)
                loss = (weft_loss){.link = -1, .node = fabric->nodes - 1};
            weft_fabric *rest = weft_fabric_without(fabric, loss);
            exercise(rest);
            weft_fabric_free(rest);
        }
    }
    weft_fabric_free(fabric);
    free(content);
    return 0;
}
