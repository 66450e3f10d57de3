// The links between switches that one host's messages to another cross. A policy asks for the same
// pairs again and again, so on all but large networks the answers are kept.
#pragma once

#include "fabric/route.h"

typedef struct weft_paths weft_paths;

// It is valid until the next call. A pair that has no route has no links.
typedef struct {
    const int *links;
    int count;
} weft_path;

weft_paths *weft_paths_make(const weft_fabric *fabric);
void weft_paths_free(weft_paths *paths);

// The route of the pair's first message.
weft_path weft_usual_path(weft_paths *paths, int from, int to);

// The links of all the routes that the pair's messages may take.
weft_path weft_possible_paths(weft_paths *paths, int from, int to);
