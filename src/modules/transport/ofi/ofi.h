// The ofi transport: libfabric's reliable datagram endpoints. Loading libfabric can take most of
// a second, so all that needs it is in loadable/, and this is what the rest of Weft sees of it.
#pragma once

#include <signal.h>

#include "engine/channel/stack.h"
#include "engine/core/request.h"
#include "engine/p2p/transfer.h"

// A read or write of a region that a peer has exposed.
typedef struct {
    int peer;
    bool write;
    char *local;
    size_t bytes;
    uint64_t address, key;
    weft_request *request;
    void (*done)(weft_request *request); // called by progress, once the bytes are in place
} weft_ofi_copy;

typedef struct {
    weft_transport transport;

    // Lets peers at the bytes until the region is closed. NULL if the provider will not.
    weft_region *(*expose)(const void *base, size_t bytes, bool writable);

    // Starts it, unless the provider will not register the local bytes.
    bool (*copy)(const weft_ofi_copy *copy);
} weft_ofi_calls;

// Libraries that libfabric links (PSM's) take over fatal signals as they load, and some of its
// providers as they start. This gives the program its own handlers back at the end of the scope.
#define WEFT_OFI_KEEP_SIGNALS                                                                      \
    WEFT_FREED_BY(weft_ofi_restore_signals)                                                        \
    __attribute__((unused)) weft_ofi_signals signals_ = weft_ofi_save_signals()

enum { WEFT_OFI_SIGNALS = 6 };

typedef struct {
    struct sigaction actions[WEFT_OFI_SIGNALS];
} weft_ofi_signals;

weft_ofi_signals weft_ofi_save_signals(void);
void weft_ofi_restore_signals(const weft_ofi_signals *saved);

extern const weft_transport weft_transport_ofi;

// NULL until loaded, which it is once this process has listened.
extern const weft_ofi_calls *weft_ofi;
