#include "fabric/recipe.h"

int weft_recipe_read(weft_recipe *recipe, const char *text) {
    *recipe = (weft_recipe){.text = text};
    if (strlen(text) >= sizeof recipe->copy)
        return weft_recipe_fail(recipe, "this is too long");
    char *rest = memcpy(recipe->copy, text, strlen(text) + 1);
    recipe->family = strsep(&rest, ":");
    for (char *item; (item = strsep(&rest, ",")) && (*item || rest); recipe->count++) {
        if (recipe->count == WEFT_RECIPE_VALUES)
            return weft_recipe_fail(recipe, "there are too many values");
        const char *key = strchr(item, '=') ? weft_trim(strsep(&item, "=")) : "";
        recipe->values[recipe->count].key = key;
        recipe->values[recipe->count].value = weft_trim(item);
    }
    return WEFT_OK;
}

const char *weft_recipe_take(weft_recipe *recipe, const char *key) {
    for (int i = 0; i < recipe->count; i++) {
        if (!strcasecmp(recipe->values[i].key, key)) {
            recipe->values[i].taken = true;
            return recipe->values[i].value;
        }
    }
    return NULL;
}

int weft_recipe_whole(weft_recipe *recipe, const char *key, long least, long most, long *value) {
    const char *text = weft_recipe_take(recipe, key);
    if (!text)
        return *value < least ? weft_recipe_fail(recipe, "give %s=NUMBER", key) : WEFT_OK;
    if (!weft_scan_whole(text, value) || *value < least || *value > most)
        return weft_recipe_fail(recipe, "'%s%s%s' must be a whole number from %ld to %ld", key,
                                *key ? "=" : "", text, least, most);
    return WEFT_OK;
}

int weft_recipe_number(weft_recipe *recipe, const char *key, double least, double most,
                       double *value) {
    const char *text = weft_recipe_take(recipe, key);
    if (!text)
        return *value < least ? weft_recipe_fail(recipe, "give %s=NUMBER", key) : WEFT_OK;
    const char *rest = weft_scan_number(text, value);
    if (!rest || *rest || *value < least || *value > most)
        return weft_recipe_fail(recipe, "'%s=%s' must be a number from %g to %g", key, text, least,
                                most);
    return WEFT_OK;
}

int weft_recipe_finish(const weft_recipe *recipe) {
    for (int i = 0; i < recipe->count; i++) {
        const char *key = recipe->values[i].key;
        if (!recipe->values[i].taken)
            return weft_recipe_fail(recipe, "'%s%s%s' is unknown here, or given twice", key,
                                    *key ? "=" : "", recipe->values[i].value);
    }
    return WEFT_OK;
}
