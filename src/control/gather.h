// Collects bytes from every rank of the job at rank 0 as the job ends, when the program's
// communicators are gone.
#pragma once

#include "engine/frame.h"

enum { WEFT_GATHER_TRAFFIC, WEFT_GATHER_FINDINGS, WEFT_GATHERINGS };

// Every rank calls it, once for a topic. Rank 0 gets all the ranks' bytes, each rank's in one
// piece, to be freed; the others get NULL.
char *weft_gather(int topic, const void *mine, size_t *bytes);

void weft_gather_take(const weft_frame *frame, const void *payload);
