#include "fabric/hostlist.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"

static const char digits[] = "0123456789", separators[] = ", \t\r\n";

typedef struct {
    long low, high;
    int width;
} range;

bool weft_name_character(char character) {
    return (character >= '0' && character <= '9') || (character >= 'a' && character <= 'z') ||
           (character >= 'A' && character <= 'Z') || (character && strchr("-_.:+@/", character));
}

size_t weft_name_length(const char *text) {
    size_t length = 0;
    while (weft_name_character(text[length]))
        length++;
    return length;
}

int weft_bad_name(const char *text) {
    return weft_fail(WEFT_ERR_INPUT,
                     "'%.60s': a name may have only letters, digits and - _ . : + @ /", text);
}

static const char *read_bound(const char *text, long *value, int *width) {
    text += strspn(text, " ");
    *width = (int)strspn(text, digits);
    *value = strtol(text, NULL, 10);
    return *width && *width <= 18 ? text + *width + strspn(text + *width, " ") : NULL;
}

// Reads `7` or `01-16`. Returns the comma or bracket that must follow, or NULL.
static const char *read_range(const char *text, range *span) {
    int width;
    text = read_bound(text, &span->low, &span->width);
    span->high = span->low;
    if (text && *text == '-')
        text = read_bound(text + 1, &span->high, &width);
    return text && (*text == ',' || *text == ']') && span->low <= span->high ? text : NULL;
}

// Checks the expression at `*cursor`, moves past it, and adds the number of its names to `*total`.
static int count_names(const char **cursor, double *total) {
    const char *start = *cursor, *text = start;
    double names = 1;
    for (int length = 0; *text && !strchr(separators, *text); text++) {
        if (*text == '[') {
            double choices = 0;
            int widest = 0;
            for (range span; *text != ']';) {
                if (!(text = read_range(text + 1, &span)))
                    return weft_fail(WEFT_ERR_INPUT,
                                     "'%.60s' has a bad range; write it as n[1-8,12]", start);
                choices += (double)(span.high - span.low + 1);
                widest = WEFT_MAX(widest, snprintf(NULL, 0, "%0*ld", span.width, span.high));
            }
            names *= choices;
            length += widest;
        } else if (weft_name_character(*text)) {
            length++;
        } else {
            return weft_bad_name(start);
        }
        if (length > WEFT_MAX_NAME)
            return weft_fail(WEFT_ERR_INPUT, "'%.60s...' is over the limit of %d characters", start,
                             WEFT_MAX_NAME);
    }
    *cursor = text;
    if ((*total += names) > WEFT_MAX_HOSTS)
        return weft_fail(WEFT_ERR_INPUT, "'%.60s' takes the list over the limit of %d names", start,
                         WEFT_MAX_HOSTS);
    return WEFT_OK;
}

// Completes the first `length` characters of a name in every way that the expression at `text`
// allows, and returns the end of that.
static const char *expand(const char *text, char name[WEFT_MAX_NAME + 1], int length,
                          weft_chars *names) {
    while (weft_name_character(*text))
        name[length++] = *text++;
    name[length] = 0;
    if (*text != '[') {
        WEFT_EXTEND(*names, name, length + 1);
        return text;
    }
    const char *after = strchr(text, ']') + 1, *end = after;
    for (range span; *text != ']';) {
        text = read_range(text + 1, &span);
        for (long number = span.low; number <= span.high; number++) {
            int added =
                snprintf(name + length, WEFT_MAX_NAME + 1 - length, "%0*ld", span.width, number);
            end = expand(after, name, length + added, names);
        }
    }
    return end;
}

int weft_hostlist_read(const char *list, weft_chars *names) {
    double total = 0;
    for (const char *text = list; *(text += strspn(text, separators));)
        WEFT_TRY(count_names(&text, &total));
    for (char name[WEFT_MAX_NAME + 1]; *(list += strspn(list, separators));)
        list = expand(list, name, 0, names);
    WEFT_PUSH(*names, 0);
    return WEFT_OK;
}

// The length of a name without the number at its end.
static int stem_length(const char *name) {
    int length = (int)strlen(name), stem = length;
    while (stem && length - stem < 18 && strchr(digits, name[stem - 1]))
        stem--;
    return stem;
}

static bool same_stem(const char *name, const char *other) {
    int stem = stem_length(name);
    return name[stem] && stem == stem_length(other) && other[stem] && !strncmp(name, other, stem);
}

// Whether `number` is what a range that starts at `first` gives after `steps`.
static bool continues(const char *first, int steps, const char *number) {
    char expected[32];
    snprintf(expected, sizeof expected, "%0*ld", (int)strlen(first),
             strtol(first, NULL, 10) + steps);
    return !strcmp(expected, number);
}

static void write_group(FILE *stream, char *const *names, const int *chosen, int count) {
    int stem = stem_length(names[chosen[0]]);
    fprintf(stream, "%.*s[", stem, names[chosen[0]]);
    for (int first = 0, end; first < count; first = end) {
        const char *low = names[chosen[first]] + stem;
        end = first + 1;
        while (end < count && continues(low, end - first, names[chosen[end]] + stem))
            end++;
        fprintf(stream, "%s%s", first ? "," : "", low);
        if (end > first + 1)
            fprintf(stream, "-%s", names[chosen[end - 1]] + stem);
    }
    fputc(']', stream);
}

void weft_hostlist_write(FILE *stream, char *const *names, const int *chosen, int count) {
    for (int first = 0, end; first < count; first = end) {
        end = first + 1;
        while (end < count && same_stem(names[chosen[first]], names[chosen[end]]))
            end++;
        fputs(first ? "," : "", stream);
        if (end == first + 1)
            fputs(names[chosen[first]], stream);
        else
            write_group(stream, names, chosen + first, end - first);
    }
}
