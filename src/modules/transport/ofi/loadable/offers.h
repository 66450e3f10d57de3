// Which of libfabric's offers a rank takes: hardware before software; of hardware the fastest kind;
// of that kind the adapters nearest to the rank; and of those each in turn, over a host's ranks.
#pragma once

#include <rdma/fabric.h>

#include "base/array.h"
#include "engine/channel/adapters.h"
#include "modules/transport/net/address.h"

// One adapter, as one provider drives it.
typedef struct {
    const struct fi_info *offer;
    const char *device;
    int provider;                  // its place in the order of preference
    double speed;                  // in bits a second
    bool is_excluded, is_ethernet; // the first by WEFT_INTERFACE
} weft_ofi_adapter;

typedef struct {
    struct fi_info *all;
    weft_addresses own;
    WEFT_ARRAY(weft_ofi_adapter) adapters; // best first
} weft_offers;

// Free them even if this fails.
int weft_offers_list(weft_offers *offers);
void weft_offers_free(weft_offers *offers);

// How many different adapters there are.
int weft_offers_count_devices(const weft_offers *offers);

// A name by which other hosts find their like of an adapter.
void weft_offers_name(const weft_ofi_adapter *adapter, char name[WEFT_ADAPTER_NAME]);

// These give NULL if nothing serves. `wanted` is such a name, or NULL.
const struct fi_info *weft_offers_hardware(const weft_offers *offers, const char *wanted);
const struct fi_info *weft_offers_software(const weft_offers *offers);
