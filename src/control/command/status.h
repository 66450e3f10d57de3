// What a rank says about itself, as JSON. Any thread may call these, without the engine's lock.
#pragma once

#include "base/array.h"
#include "base/base.h"

// These append a member or an item, and any comma that belongs before it. An item has no key.
WEFT_PRINTF(2) void weft_json_put(weft_chars *json, const char *format, ...);
void weft_json_text(weft_chars *json, const char *key, const char *text);

void weft_json_rank(weft_chars *json);
int weft_json_host_of(weft_chars *json, const char *key, int rank);
int weft_json_hosts(weft_chars *json);
