// Bundles: the one-sided frames for a rank wait here, and leave as one.
//
// A lock, a few accesses and an unlock then cost one send, and their answers another. A bundle
// leaves when it is full, when its owner sends it, or at the next turn of progress.
#pragma once

#include "base/base.h"
#include "engine/channel/frame.h"
#include "engine/core/request.h"
#include "engine/rma/rma.h"
#include "modules/rma/wire.h"

// Adds a frame of the target's window, and returns where its payload is to be written at once. That
// has at most WEFT_FRAME_ROOM bytes. `request` is as for weft_channel_post, once the bundle is
// sent.
void *weft_bundle_add(weft_target *target, weft_rma_detail detail, uint64_t word, size_t bytes,
                      weft_request *request);

// The latest frame that waits for the target, which may still be changed; or NULL.
weft_rma_inner *weft_bundle_latest(const weft_target *target);

// These do nothing if no frame waits for the target.
void weft_bundle_send(weft_target *target);
void weft_bundle_discard(weft_target *target);

// The header of a frame that goes by itself, after the bundle has been sent.
weft_frame weft_rma_frame(const weft_target *target, weft_rma_detail detail, uint64_t word,
                          size_t bytes);
