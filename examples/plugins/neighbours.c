// A policy built outside Weft, for what rules cannot say: only a rank's two neighbours in
// MPI_COMM_WORLD get eager messages above 1 KiB, so that the others cannot fill its memory.
// docs/plug-ins.md shows how to build and load it.
#include <stdlib.h>
#include <string.h>
#include <weft_module.h>

static const char *choose(const weft_query *query, void *context) {
    (void)context;
    if (strcmp(query->slot, "protocol") || query->bytes <= 1024 || query->peer < 0)
        return NULL;
    return abs(query->peer - query->rank) > 1 ? "rendezvous" : NULL;
}

WEFT_PLUGIN(.policy = choose);
