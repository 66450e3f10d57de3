// A recipe names something to generate, as in `torus:8x8,hosts=2` or `alltoall:64KiB`: a family,
// then values, each with a key or, for the first, without. A spec is a recipe taken apart. The
// generator takes the values that it knows, and any left over are an error.
#pragma once

#include "base/error.h"
#include "fabric/text.h"

enum { WEFT_SPEC_VALUES = 12 };

typedef struct {
    const char *text; // the whole recipe, for messages
    char copy[512];
    const char *family;
    struct {
        const char *key, *value;
        bool taken;
    } values[WEFT_SPEC_VALUES];
    int count;
} weft_spec;

// Whether `text` is `family`, alone or before a colon.
static inline bool weft_spec_is(const char *text, const char *family) {
    return weft_find_choice(text, family, ":") == 0;
}

int weft_spec_read(weft_spec *spec, const char *text);

// The value for `key`, or NULL. The key "" gives the value that has none.
const char *weft_spec_take(weft_spec *spec, const char *key);

// These leave `*value` alone if the key is absent, which is an error if `*value` is below `least`.
int weft_spec_whole(weft_spec *spec, const char *key, long least, long most, long *value);
int weft_spec_number(weft_spec *spec, const char *key, double least, double most, double *value);

// Fails if a value has not been taken.
int weft_spec_finish(const weft_spec *spec);

#define weft_spec_fail(spec, format, ...)                                                          \
    weft_fail(WEFT_ERR_INPUT, "%.200s: " format, (spec)->text, ##__VA_ARGS__)
