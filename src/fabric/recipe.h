// A recipe names something to generate, as in `torus:8x8,hosts=2` or `alltoall:64KiB`: a family,
// then values, each with a key or, for the first, without. The generator takes the values that it
// knows, and any left over are an error.
#pragma once

#include "fabric/text.h"

enum { WEFT_RECIPE_VALUES = 12 };

typedef struct {
    const char *text; // the whole recipe, for messages
    char copy[512];
    const char *family;
    struct {
        const char *key, *value;
        bool taken;
    } values[WEFT_RECIPE_VALUES];
    int count;
} weft_recipe;

// Whether `text` is `family`, alone or before a colon.
static inline bool weft_recipe_is(const char *text, const char *family) {
    return weft_find_choice(text, family, ":") == 0;
}

int weft_recipe_read(weft_recipe *recipe, const char *text);

// The value for `key`, or NULL. The key "" gives the value that has none.
const char *weft_recipe_take(weft_recipe *recipe, const char *key);

// These leave `*value` alone if the key is absent, which is an error if `*value` is below `least`.
int weft_recipe_whole(weft_recipe *recipe, const char *key, long least, long most, long *value);
int weft_recipe_number(weft_recipe *recipe, const char *key, double least, double most,
                       double *value);

// Fails if a value has not been taken.
int weft_recipe_finish(const weft_recipe *recipe);

#define weft_recipe_fail(recipe, format, ...)                                                      \
    weft_fail(WEFT_ERR_INPUT, "%.200s: " format, (recipe)->text, ##__VA_ARGS__)
