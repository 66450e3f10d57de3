// The ofi transport: libfabric's reliable datagram endpoints. Loading libfabric can take a third of
// a second, so all that needs it is in loadable/, and this is what the rest of Weft sees of it.
#pragma once

#include "engine/transfer.h"

typedef struct {
    weft_transport transport;

    // Lets peers read the bytes until the region is closed. NULL if the provider will not.
    weft_region *(*expose)(const void *base, size_t bytes);

    // A protocol's `fetch`, from a region that the sender has exposed.
    bool (*read)(weft_request *receive);
} weft_ofi_calls;

extern const weft_transport weft_transport_ofi;

// NULL until loaded, which it is once this process has listened.
extern const weft_ofi_calls *weft_ofi;
