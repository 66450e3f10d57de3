// The `local` schedule, as one rank computes it: no network graph, and work in proportion to the
// rank's own messages.
//
//   1. Each rank finds its adapter's load, and tells the ranks that send to it.
//   2. Each sender paces each message to last as long as the busier of its two adapters needs.
//
// No adapter is then overloaded, and the batch ends when the busiest adapter would. Links between
// switches are not seen, and share what reaches them as they would without a schedule.
#pragma once

#include "base/base.h"

// The seconds that an adapter needs for a batch, in each direction.
typedef struct {
    double sending, receiving;
} weft_adapter_load;

// Give only the messages that cross the adapter, whose speed is `bandwidth` bytes a second. Ranks
// that share an adapter add their loads together before using them.
weft_adapter_load weft_local_load(const double *send_bytes, int sends, const double *receive_bytes,
                                  int receives, double bandwidth);

// Writes each send's rate in bytes a second. receivers[i] is what the receiver of send i has told
// this rank; all zeros will do for one that has not been heard from. Rates are slowed by the factor
// 1 + `headroom`, which leaves room for headers.
void weft_local_rates(weft_adapter_load own, const double *send_bytes,
                      const weft_adapter_load *receivers, int sends, double headroom,
                      double *rates);
