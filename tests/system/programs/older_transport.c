// A plug-in whose transport cannot close a single peer. It is tcp, less that call.
#include <weft_module.h>

static const weft_transport *tcp(void) {
    return (const weft_transport *)weft_module_named(&weft_transport_slot, "tcp");
}

static int listen_as_tcp(void *address, size_t *bytes) {
    return tcp()->listen(address, bytes);
}

static int open_as_tcp(int peer, const void *address, size_t bytes, weft_link **link) {
    return tcp()->open(peer, address, bytes, link);
}

static const weft_transport older = {
    .module = {.name = "older", .summary = "Cannot close a peer", .provides = WEFT_RELIABLE},
    .listen = listen_as_tcp,
    .open = open_as_tcp};

WEFT_PLUGIN(.modules = (const weft_plugin_module[]){{"transport", &older.module}, {0}});
