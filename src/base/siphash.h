// SipHash-2-4 with its 128-bit result: a keyed hash that proves knowledge of the key without
// revealing it.
#pragma once

#include "base/base.h"

enum { WEFT_SIPHASH_BYTES = 16 }; // of a key, and of a tag

void weft_siphash(const uint8_t key[WEFT_SIPHASH_BYTES], const void *message, size_t bytes,
                  uint8_t tag[WEFT_SIPHASH_BYTES]);

// Compares in a time that does not depend on where the two differ.
bool weft_secrets_equal(const void *first, const void *second, size_t bytes);
