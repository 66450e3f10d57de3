// The order of the basic types in a stream, with their places forgotten. A type of one basic type
// needs no signature, and the stream of any other is its signature over and over.
#pragma once

#include "datatype/type.h"

// `bytes` of the stream, filled with repetitions of either `basic` or `signature`.
typedef struct weft_stretch {
    int64_t bytes;
    const weft_type *basic;
    struct weft_signature *signature;
} weft_stretch;

// What some of a stream amounts to, in each of three units.
enum { WEFT_IN_BYTES, WEFT_IN_ELEMENTS, WEFT_IN_EXTERNAL, WEFT_UNITS };
typedef struct weft_measure {
    int64_t in[WEFT_UNITS];
} weft_measure;

typedef struct weft_signature {
    int64_t references, depth, count;
    weft_measure measure;
    struct weft_signature *next; // scratch for freeing
    weft_stretch stretches[];
} weft_signature;

// Gives `type` the basic type or the signature of these blocks, whose size is known to fit.
void weft_signature_join(weft_type *type, const weft_block *blocks, int64_t count);
void weft_signature_release(weft_signature *signature);
