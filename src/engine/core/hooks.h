// All that the engine asks of control (src/control), which fills these in before it starts the
// engine.
#pragma once

#include "engine/core/data.h"
#include "engine/core/slot.h"

typedef struct {
    // The chooser: fills an empty table with the choices for a situation, best first.
    void (*choose)(const weft_slot *slot, const weft_situation *situation, weft_table *table);

    // For a channel that is `watched`. It comes before a message's protocol is looked up, so it may
    // have the channel choose again.
    void (*on_send)(weft_channel *channel, const weft_comm *comm, const weft_data *data);

    // For a communicator that is `watched`, before each call. `kind` is a weft_collective.
    void (*on_collective)(weft_comm *comm, unsigned kind, size_t bytes);

    // Chooses these slots again, since the modules that they have by default have changed.
    void (*refresh)(weft_slot_set slots);

    // Optional. Called on rank 0 by the first start, once the job has its id, and before it waits
    // for any other rank.
    int (*on_founding)(void);

    // Optional. Called by the last stop, once no rank needs this one and the helper thread has
    // ended.
    void (*on_leaving)(void);
} weft_control_hooks;

extern weft_control_hooks weft_hooks;
