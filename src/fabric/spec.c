#include "fabric/spec.h"

#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/setting.h"

int weft_spec_read(weft_spec *spec, const char *text) {
    *spec = (weft_spec){.text = text};
    if (strlen(text) >= sizeof spec->copy)
        return weft_spec_fail(spec, "this is too long");
    char *rest = memcpy(spec->copy, text, strlen(text) + 1);
    spec->family = strsep(&rest, ":");
    for (char *item; (item = strsep(&rest, ",")) && (*item || rest); spec->count++) {
        if (spec->count == WEFT_SPEC_VALUES)
            return weft_spec_fail(spec, "there are too many values");
        const char *key = strchr(item, '=') ? weft_trim(strsep(&item, "=")) : "";
        spec->values[spec->count].key = key;
        spec->values[spec->count].value = weft_trim(item);
    }
    return WEFT_OK;
}

const char *weft_spec_take(weft_spec *spec, const char *key) {
    for (int i = 0; i < spec->count; i++) {
        if (!strcasecmp(spec->values[i].key, key)) {
            spec->values[i].taken = true;
            return spec->values[i].value;
        }
    }
    return NULL;
}

int weft_spec_whole(weft_spec *spec, const char *key, long least, long most, long *value) {
    const char *text = weft_spec_take(spec, key);
    if (!text)
        return *value < least ? weft_spec_fail(spec, "give %s=NUMBER", key) : WEFT_OK;
    if (!weft_scan_whole(text, value) || *value < least || *value > most)
        return weft_spec_fail(spec, "'%s%s%s' must be a whole number from %ld to %ld", key,
                              *key ? "=" : "", text, least, most);
    return WEFT_OK;
}

int weft_spec_number(weft_spec *spec, const char *key, double least, double most, double *value) {
    const char *text = weft_spec_take(spec, key);
    if (!text)
        return *value < least ? weft_spec_fail(spec, "give %s=NUMBER", key) : WEFT_OK;
    const char *rest = weft_scan_number(text, value);
    if (!rest || *rest || *value < least || *value > most)
        return weft_spec_fail(spec, "'%s=%s' must be a number from %g to %g", key, text, least,
                              most);
    return WEFT_OK;
}

int weft_spec_finish(const weft_spec *spec) {
    for (int i = 0; i < spec->count; i++) {
        const char *key = spec->values[i].key;
        if (!spec->values[i].taken)
            return weft_spec_fail(spec, "'%s%s%s' is unknown here, or given twice", key,
                                  *key ? "=" : "", spec->values[i].value);
    }
    return WEFT_OK;
}
