#include "base/setting.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

// The host program may have chosen a locale with a decimal comma.
const char *weft_scan_number(const char *text, double *number) {
    char *rest;
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    *number = strtod_l(text, &rest, plain);
    freelocale(plain);
    return rest != text && isfinite(*number) ? rest : NULL;
}

static double unit_bytes(const char *unit) {
    static const char prefixes[] = "KMGT";
    if (!*unit || !strcasecmp(unit, "B"))
        return 1;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit));
    if (!prefix)
        return 0;
    double power = (double)(prefix - prefixes + 1);
    if (!unit[1] || !strcasecmp(unit + 1, "iB"))
        return pow(1024, power);
    return strcasecmp(unit + 1, "B") ? 0 : pow(1000, power);
}

int weft_parse_bytes(const char *text, uint64_t *bytes) {
    double number;
    const char *unit = weft_scan_number(text, &number);
    double scale = unit ? unit_bytes(unit + strspn(unit, " ")) : 0;
    if (number < 0 || scale == 0 || number * scale >= 0x1p63)
        return weft_fail(WEFT_ERR_INPUT, "'%s' is not a size; write it as 4096, 64K or 1.5MiB",
                         text);
    *bytes = (uint64_t)(number * scale + 0.5);
    return WEFT_OK;
}

const char *weft_setting(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

int weft_parse_number(const char *text, double *value) {
    double number;
    const char *rest = weft_scan_number(text, &number);
    if (!rest || *rest || number < 0)
        return weft_fail(WEFT_ERR_INPUT, "'%s' is not a number of zero or more", text);
    *value = number;
    return WEFT_OK;
}

int weft_parse_integer(const char *what, const char *text, long least, long most, long *value) {
    char *rest;
    errno = 0;
    long number = strtol(text, &rest, 10);
    if (rest == text || *rest || errno || number < least || number > most)
        return weft_fail(WEFT_ERR_INPUT, "%s: '%s' is not a whole number from %ld to %ld", what,
                         text, least, most);
    *value = number;
    return WEFT_OK;
}

int weft_setting_number(const char *name, double *value) {
    const char *text = weft_setting(name, NULL);
    if (text && weft_parse_number(text, value))
        return weft_fail(WEFT_ERR_INPUT, "%s: %s", name, weft_error_text());
    return WEFT_OK;
}

int weft_setting_flag(const char *name, bool *value) {
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    const char *text = weft_setting(name, NULL);
    if (!text)
        return WEFT_OK;
    for (size_t i = 0; i < WEFT_COUNT(words); i++) {
        if (!strcasecmp(text, words[i])) {
            *value = i % 2;
            return WEFT_OK;
        }
    }
    return weft_fail(WEFT_ERR_INPUT, "%s: '%s' is neither 1 nor 0", name, text);
}
