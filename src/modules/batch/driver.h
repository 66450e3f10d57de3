// What src/modules/modules.c installs beside the modules of the batch slot.
#pragma once

#include "engine/channel/frame.h"
#include "engine/coll/batch.h"

extern const weft_batch_functions weft_batch_metering;
weft_frame_handler weft_batch_frame_arrived;
