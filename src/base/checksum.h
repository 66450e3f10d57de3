// A fast hash for finding accidental damage: xxHash's XXH3, or the slower SipHash in a build
// without xxHash. It is no defence against forgery.
#pragma once

#include "base/base.h"

uint64_t weft_checksum(const void *data, size_t bytes, uint64_t seed);
